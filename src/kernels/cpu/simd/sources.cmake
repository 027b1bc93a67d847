# Adds to `stoker` the kernels, once for each instruction set. Which one runs is decided at run time.
include(CheckCXXSymbolExists)
# MSVC does not define this, and clang-cl does.
check_cxx_symbol_exists(__x86_64__ "" STOKER_IS_X86_64)

function(stoker_add_kernels name)
  set(source "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${name}.cpp")
  target_sources(stoker PRIVATE "${source}")
  # Optimised in every build type: what they take from the standard library must be inlined, or the linker could
  # hand their copy of it to a processor that lacks the instructions.
  set(options -O3 -mfma -ffp-contract=fast -fno-math-errno ${ARGN})
  if(MSVC)
    list(TRANSFORM options PREPEND /clang:)
    list(APPEND options /Ob2)
  endif()
  set_source_files_properties("${source}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON
    COMPILE_OPTIONS "${options}")
endfunction()

if(STOKER_IS_X86_64)
  stoker_add_kernels(avx2 -mavx2)
  stoker_add_kernels(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(STATUS "Stoker: leaving out the CPU kernels, whose vector types MSVC lacks; clang-cl builds them")
endif()
