stoker_find_or_fetch(CLI11 2.1 CLI11::CLI11 CLIUtils/CLI11 v2.7.2)

add_library(stoker_app_support STATIC
  common/checks.cpp common/command_line.cpp common/fine_tuning.cpp common/memory_checks.cpp common/program.cpp
  common/table_flags.cpp common/words.cpp)
stoker_configure_target(stoker_app_support)
target_include_directories(stoker_app_support PUBLIC . PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(stoker_app_support PUBLIC stoker::stoker PRIVATE CLI11::CLI11)
# Parsing flags takes no time, but optimising CLI11 takes a lot.
set_source_files_properties(common/command_line.cpp PROPERTIES
  COMPILE_OPTIONS "$<IF:$<BOOL:${MSVC}>,/Od,-O0>" SKIP_PRECOMPILE_HEADERS ON)

add_custom_target(stoker-apps)

# Builds the program stoker-<folder> from that folder's sources. The other arguments are the libraries to link.
function(stoker_add_app folder)
  set(name stoker-${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${name} ${sources})
  stoker_configure_target(${name})
  if(STOKER_PRECOMPILE_HEADERS)
    stoker_compile_in_batches(${name})
  endif()
  target_link_libraries(${name} PRIVATE stoker_app_support ${ARGN})
  add_dependencies(stoker-apps ${name})
  set_property(GLOBAL APPEND PROPERTY STOKER_APPS ${name})
endfunction()

# It needs only the core, and reads tables if it can.
if(TARGET stoker::tabular)
  stoker_add_app(train stoker::tabular)
  set_source_files_properties(train/no_tables.cpp PROPERTIES HEADER_FILE_ONLY ON)
else()
  stoker_add_app(train)
  set_source_files_properties(train/tables.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()

# It reads IDX files, and photographs and tables of them if it can.
find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  stoker_add_app(vision ZLIB::ZLIB)
  file(GLOB left_out vision/*photo*.cpp)
  if(NOT TARGET stoker::vision OR NOT TARGET stoker::hub)
    list(FILTER left_out EXCLUDE REGEX "/no_photos[.]cpp$")
  elseif(TARGET stoker::tabular)
    target_link_libraries(stoker-vision PRIVATE stoker::vision stoker::hub stoker::tabular)
    list(FILTER left_out INCLUDE REGEX "/no_[^/]*$")
  else()
    target_link_libraries(stoker-vision PRIVATE stoker::vision stoker::hub)
    list(FILTER left_out INCLUDE REGEX "/(no_photos|photo_tables)[.]cpp$")
  endif()
  set_source_files_properties(${left_out} PROPERTIES HEADER_FILE_ONLY ON)
endif()

if(NOT TARGET stoker::models OR NOT TARGET stoker::hub)
  message(STATUS "Stoker: leaving out stoker-lm and the programs that read tables, which need models and hub")
  return()
endif()
stoker_add_app(lm stoker::models stoker::hub)
if(TARGET stoker::tabular)
  foreach(folder chat classify recommend seq2seq)
    stoker_add_app(${folder} stoker::models stoker::hub stoker::tabular)
  endforeach()
endif()

file(CONFIGURE OUTPUT generated/libtorch_headers_path.h CONTENT [[
#pragma once
inline constexpr const char* kLibTorchHeaders = R"path(@StokerTorch_PREFIX@/include/torch/csrc/api/include)path";
]] @ONLY)
target_include_directories(stoker-lm PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
