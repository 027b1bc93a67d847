stoker_find_or_fetch(GTest 1.12 GTest::gmock_main google/googletest v1.17.0 INSTALL_GTEST=OFF gtest_force_shared_crt=ON)

# The tests share one executable, since linking and loading LibTorch cost more than most tests do.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS support/*.cpp fuzz/*.cpp hub/mock_*.cpp *_test.cpp)
set(STOKER_TEST_FILES "" CACHE STRING "A regular expression for the test files to build. Empty builds all.")
if(STOKER_TEST_FILES)
  list(FILTER sources INCLUDE REGEX "/support/|${STOKER_TEST_FILES}")
endif()
macro(leave_out_without target pattern)
  if(NOT TARGET ${target})
    list(FILTER sources EXCLUDE REGEX "/${pattern}[.]cpp$")
  endif()
endmacro()
foreach(component tabular hub mlflow models vision)
  leave_out_without(stoker::${component} "${component}/[^/]*")
endforeach()
leave_out_without(stoker::models "(released/[^/]*|(gpu/models|nn/weight_casts)_accelerator_test)")
list(FILTER sources EXCLUDE REGEX "/fuzz/tables/")
if(WIN32)
  list(FILTER sources EXCLUDE REGEX "/posix_[^/]*$")
  set_source_files_properties(support/windows_process.cpp support/ranks.cpp hub/mock_server.cpp platform/windows_test.cpp
                              PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
else()
  list(FILTER sources EXCLUDE REGEX "/windows_[^/]*$")
endif()
leave_out_without(stoker::tabular "fuzz/table_readers")
leave_out_without(stoker-examples "examples/[^/]*")
leave_out_without(stoker-bert-classification "examples/model_examples_test")
leave_out_without(stoker-image-classification "(examples/vision_examples|apps/photos)_test")
leave_out_without(stoker-vision "apps/(vision|photos)_test")
leave_out_without(stoker-train "apps/train_test")
leave_out_without(stoker-lm "apps/(lm|search_program)_test")
leave_out_without(stoker-classify "apps/(chat|kill|pretrained_programs|recommend|seq2seq_program)_test")
get_property(libraries GLOBAL PROPERTY STOKER_LIBRARIES)

# The tests spend their time in the libraries, so optimising their own code would only double the build.
if(STOKER_PRECOMPILE_HEADERS AND CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT MSVC)
  stoker_add_precompiled_header(stoker_tests_pch)
  target_compile_options(stoker_tests_pch PRIVATE -O0)
endif()
function(stoker_configure_test_target target)
  if(TARGET stoker_tests_pch)
    stoker_set_compile_options(${target})
    target_compile_options(${target} PRIVATE -O0)
    target_precompile_headers(${target} REUSE_FROM stoker_tests_pch)
  else()
    stoker_configure_target(${target})
  endif()
endfunction()

add_executable(stoker-tests ${sources})
stoker_configure_test_target(stoker-tests)
if(STOKER_PRECOMPILE_HEADERS)
  stoker_compile_in_batches(stoker-tests)
endif()
target_include_directories(stoker-tests PRIVATE . "${PROJECT_SOURCE_DIR}/src"
                                                  "${CMAKE_CURRENT_BINARY_DIR}/generated/$<CONFIG>")
target_link_libraries(stoker-tests PRIVATE ${libraries} GTest::gmock_main)
if(TARGET stoker::tabular)
  # The tests write the Parquet files that they read.
  find_package(Parquet CONFIG REQUIRED)
  target_link_libraries(stoker-tests PRIVATE Parquet::parquet_shared Arrow::arrow_shared)
endif()
if(TARGET stoker::vision)
  # So they do with JPEG files.
  find_package(StokerImage REQUIRED)
  target_link_libraries(stoker-tests PRIVATE StokerImage::codecs)
endif()
foreach(programs stoker-apps stoker-examples)
  # Tests that cannot be run need no programs to start.
  if(TARGET ${programs} AND (NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR))
    add_dependencies(stoker-tests ${programs})
  endif()
endforeach()

# The paths go into a header, since definitions would stop the tests from sharing the precompiled header.
file(GENERATE OUTPUT generated/$<CONFIG>/project_paths.h CONTENT "#pragma once
inline constexpr const char* kSourceFolder = R\"path(${PROJECT_SOURCE_DIR})path\";
inline constexpr const char* kProgramFolder = R\"path($<TARGET_FILE_DIR:stoker-tests>)path\";
inline constexpr const char* kEmulator = R\"path(${CMAKE_CROSSCOMPILING_EMULATOR})path\";
")

# Adds a program that the tests start.
function(stoker_add_test_program name library)
  if(TARGET ${library})
    add_executable(${name} ${ARGN})
    stoker_configure_test_target(${name})
    target_include_directories(${name} PRIVATE . "${PROJECT_SOURCE_DIR}/src")
    target_link_libraries(${name} PRIVATE ${library})
  endif()
endfunction()

# These programs were written against a release.
stoker_add_test_program(stoker-released-runs stoker::models released/runs.cpp)
stoker_add_test_program(stoker-released-subclass stoker::stoker released/subclass.cpp)
stoker_add_test_program(stoker-released-host_loop stoker::stoker released/host_loop.cpp)

# These are the C++ sides of the tests in interop/.
stoker_add_test_program(stoker-interop stoker::stoker interop/tool.cpp)
stoker_add_test_program(stoker-interop-exported stoker::stoker interop/exported_tool.cpp)
stoker_add_test_program(stoker-interop-metrics stoker::stoker interop/metrics_tool.cpp)
stoker_add_test_program(stoker-interop-optimizers stoker::stoker interop/optimizers_tool.cpp)
stoker_add_test_program(stoker-interop-tabular stoker::tabular interop/tabular_tool.cpp)
stoker_add_test_program(stoker-interop-hub stoker::hub interop/hub_tool.cpp hub/mock_hub.cpp hub/mock_server.cpp)
stoker_add_test_program(stoker-interop-vision stoker::vision vision/vision_tool.cpp)
foreach(topic adapters generation next_item pretrained t5 tokenizers)
  stoker_add_test_program(stoker-interop-${topic} stoker::models interop/${topic}_tool.cpp)
endforeach()

if(STOKER_SANITIZE MATCHES "fuzzer")
  function(stoker_add_fuzzer name library)
    stoker_add_test_program(${name} ${library} ${ARGN})
    if(TARGET ${name})
      target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    endif()
  endfunction()
  stoker_add_fuzzer(stoker-fuzz stoker::stoker fuzz/readers.cpp)
  stoker_add_fuzzer(stoker-fuzz-tables stoker::tabular fuzz/table_readers.cpp fuzz/tables/main.cpp)
endif()

include(GoogleTest)
# Only the GPU tests see a GPU, so that the others give the same bits on every machine. Windows has no
# empty variables, so CUDA is hidden with a number that no device has.
set(gpu_tests "Gpu.*:*/gpu")
gtest_discover_tests(stoker-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_FILTER "-${gpu_tests}"
                     PROPERTIES TIMEOUT 600 ENVIRONMENT CUDA_VISIBLE_DEVICES=-1
                     # Tests run side by side, so an idle thread must not spin on a core that another test needs.
                     ENVIRONMENT_MODIFICATION OMP_WAIT_POLICY=set:passive)
gtest_discover_tests(stoker-tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_FILTER "${gpu_tests}"
                     PROPERTIES TIMEOUT 600 LABELS gpu)
