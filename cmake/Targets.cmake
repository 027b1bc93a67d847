# Every target but the tests is compiled with the same flags, which is what lets them share one precompiled header.

function(stoker_set_compile_options target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF)
  if(MSVC)
    # To clang-cl, /W4 means -Wall -Wextra.
    target_compile_options(${target} PRIVATE /utf-8 /bigobj /permissive- /Zc:__cplusplus
                                             $<IF:$<CXX_COMPILER_ID:MSVC>,/W3,/W4>)
    target_compile_definitions(${target} PRIVATE NOMINMAX WIN32_LEAN_AND_MEAN _CRT_SECURE_NO_WARNINGS)
  else()
    # -fPIC by hand, since CMake would give executables -fPIE, and with it a different header.
    target_compile_options(${target} PRIVATE -Wall -Wextra -fPIC)
  endif()
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF DEFINE_SYMBOL "")
  target_link_libraries(${target} PRIVATE fmt::fmt spdlog::spdlog Threads::Threads)
  stoker_put_fmt_headers_first(${target})
endfunction()

function(stoker_add_precompiled_header target)
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/stoker_pch.cpp" CONTENT "")
  add_library(${target} OBJECT "${PROJECT_BINARY_DIR}/stoker_pch.cpp")
  stoker_set_compile_options(${target})
  target_link_libraries(${target} PRIVATE StokerTorch::torch nlohmann_json::nlohmann_json)
  target_precompile_headers(${target} PRIVATE
    <torch/torch.h> <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp> <filesystem> <fstream> <thread>)
endfunction()

if(STOKER_PRECOMPILE_HEADERS)
  stoker_add_precompiled_header(stoker_pch)
endif()

function(stoker_configure_target target)
  stoker_set_compile_options(${target})
  if(STOKER_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM stoker_pch)
  endif()
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "EXECUTABLE")
    stoker_prepare_program(${target})
  endif()
endfunction()

# Each file pays two seconds for the precompiled header, more than most take themselves. So a few files of one folder
# are compiled as one, which halves a full build and adds little to a one-file change.
function(stoker_compile_in_batches target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  set(size 6)
  if(CMAKE_UNITY_BUILD_BATCH_SIZE)
    set(size ${CMAKE_UNITY_BUILD_BATCH_SIZE})
  endif()
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    if(CMAKE_UNITY_BUILD_BATCH_SIZE AND target STREQUAL "stoker")
      # A build that asks for large batches is not incremental, so it joins a layer's subfolders too.
      cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${PROJECT_SOURCE_DIR}/src")
      string(REGEX REPLACE "/.*" "" folder "${folder}")
    endif()
    cmake_path(GET folder FILENAME folder)
    math(EXPR seen_${folder} "${seen_${folder}} + 1")
    math(EXPR batch "(${seen_${folder}} - 1) / ${size}")
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()

# A host's spdlog may bundle another version of fmt, so a file that includes spdlog must see no other.
function(stoker_isolate_spdlog_user source)
  set_source_files_properties("${source}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
endfunction()

add_custom_target(stoker-libraries)

if(WIN32 AND BUILD_SHARED_LIBS)
  # A DLL exports only what is marked, and would have its own copy of each registry that a header defines.
  message(WARNING "Stoker: on Windows the libraries are static, whatever BUILD_SHARED_LIBS says. They link into a DLL.")
  set(BUILD_SHARED_LIBS OFF)
endif()

# Adds the library `target`, which users link as stoker::<component>.
function(stoker_add_library target component)
  add_library(${target} ${ARGN})
  add_library(stoker::${component} ALIAS ${target})
  set_property(GLOBAL APPEND PROPERTY STOKER_LIBRARIES ${target})
  add_dependencies(stoker-libraries ${target})
  stoker_configure_target(${target})
  if(STOKER_PRECOMPILE_HEADERS)
    stoker_compile_in_batches(${target})
  endif()
  target_include_directories(${target}
    PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
    PRIVATE "${PROJECT_SOURCE_DIR}/src")
  # The promise is source compatibility only, so the shared library's name carries the whole version.
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${component} SOVERSION ${PROJECT_VERSION})
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT STOKER_INSTALL)
    # A host builds only the components that it links.
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()
