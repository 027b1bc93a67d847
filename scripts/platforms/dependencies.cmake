# Answers find_package for another system. STOKER_CROSS_HEADERS has this machine's headers of each library.
# Those that are not header-only cannot be linked, so what uses them is only compiled.

function(stoker_provide_headers)
  foreach(target IN LISTS ARGN)
    if(NOT TARGET ${target})
      add_library(${target} INTERFACE IMPORTED GLOBAL)
      target_include_directories(${target} INTERFACE "${STOKER_CROSS_HEADERS}")
    endif()
  endforeach()
endfunction()

set(stoker_targets_of_fmt fmt::fmt)
set(stoker_targets_of_spdlog spdlog::spdlog)
set(stoker_targets_of_nlohmann_json nlohmann_json::nlohmann_json)
if(NOT STOKER_CROSS_CORE_ONLY)
  set(stoker_targets_of_GTest GTest::gmock_main)
  set(stoker_targets_of_ZLIB ZLIB::ZLIB)
  set(stoker_targets_of_CURL CURL::libcurl)
  set(stoker_targets_of_OpenSSL OpenSSL::Crypto)
  set(stoker_targets_of_Parquet Parquet::parquet_shared Arrow::arrow_shared)
  set(stoker_targets_of_StokerImage StokerImage::codecs)
  set(stoker_targets_of_StokerText StokerText::utf8proc StokerText::pcre2 StokerText::sentencepiece)
endif()

macro(stoker_provide_package method package)
  if(stoker_targets_of_${package})
    stoker_provide_headers(${stoker_targets_of_${package}})
    set(${package}_FOUND TRUE)
    if("${package}" STREQUAL "fmt")
      target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)
    endif()
    set(Parquet_VERSION 19)
    set(StokerText_sentencepiece_LIBRARY "${STOKER_CROSS_HEADERS}/sentencepiece_processor.h")
  endif()
endmacro()

cmake_language(SET_DEPENDENCY_PROVIDER stoker_provide_package SUPPORTED_METHODS FIND_PACKAGE)

# This takes only the CPU's part of a CUDA build, whose other part would need gigabytes of NVIDIA's libraries.
if(STOKER_CROSS_TORCH AND NOT TARGET torch)
  set(Torch_DIR "${STOKER_CROSS_TORCH}/share/cmake/Torch")
  add_library(torch_cpu INTERFACE IMPORTED GLOBAL)
  target_include_directories(torch_cpu INTERFACE
    "${STOKER_CROSS_TORCH}/include" "${STOKER_CROSS_TORCH}/include/torch/csrc/api/include")
  target_compile_definitions(torch_cpu INTERFACE USE_DISTRIBUTED USE_C10D_GLOO)
  target_link_libraries(torch_cpu INTERFACE
    "${STOKER_CROSS_TORCH}/lib/libtorch_cpu.so" "${STOKER_CROSS_TORCH}/lib/libc10.so")
  add_library(torch INTERFACE IMPORTED GLOBAL)
  target_link_libraries(torch INTERFACE torch_cpu)
endif()
