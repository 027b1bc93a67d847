# Adds to `stoker` the CUDA kernels and their launcher, or the stub that stands in for them.
set(folder "${CMAKE_CURRENT_LIST_DIR}")
if(NOT StokerTorch_HAS_TOOLKIT OR NOT CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
  target_sources(stoker PRIVATE "${folder}/no_gpu_launcher.cpp")
  return()
endif()

set(STOKER_CUDA_ARCH all-major CACHE STRING "The GPUs to compile Stoker's kernels for, as nvcc's -arch takes them")
set(object "${CMAKE_CURRENT_BINARY_DIR}/gpu_kernels${CMAKE_CXX_OUTPUT_EXTENSION}")
set(flags -std=c++17 -O3 -arch=${STOKER_CUDA_ARCH} --threads 0 -Wno-deprecated-gpu-targets)
if(MSVC)
  list(APPEND flags -Xcompiler "/MD$<$<CONFIG:Debug>:d>,/utf-8")
else()
  list(APPEND flags -Xcompiler -fPIC,-Wall,-Wextra)
endif()
if(CMAKE_COMPILE_WARNING_AS_ERROR)
  list(APPEND flags -Werror all-warnings)
endif()
if(CMAKE_CUDA_HOST_COMPILER)
  list(APPEND flags -ccbin "${CMAKE_CUDA_HOST_COMPILER}")
endif()
# With a CUDA source among its own, `stoker` would make each project that links it enable that language too.
add_custom_command(OUTPUT "${object}"
  COMMAND "${CMAKE_CUDA_COMPILER}" ${flags} "-I${PROJECT_SOURCE_DIR}/src" "-I${PROJECT_SOURCE_DIR}/include"
          -MD -MF "${object}.d" -c "${folder}/gpu_kernels.cu" -o "${object}"
  DEPENDS "${folder}/gpu_kernels.cu"
  DEPFILE "${object}.d"
  COMMENT "Building Stoker's CUDA kernels for ${STOKER_CUDA_ARCH}"
  VERBATIM)
target_sources(stoker PRIVATE "${object}" "${folder}/gpu_launcher.cpp")
set_source_files_properties("${folder}/gpu_launcher.cpp" PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
