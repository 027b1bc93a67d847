# Finds LibTorch, or takes the one that the host project has, as the target StokerTorch::torch. It also sets:
#
#   StokerTorch_VERSION       empty where the host made its `torch` target by hand
#   StokerTorch_PREFIX        the folder that has include/ and lib/
#   StokerTorch_HAS_TOOLKIT   whether this is a CUDA build, and the toolkit's headers are at hand
#
# Set StokerTorch_BUILT_WITH to accept only that version's minor release.

# Looks before loading, since LibTorch's own package stops CMake where it is a CUDA build and there is no toolkit.
function(stoker_locate_torch)
  set(folder "${Torch_DIR}")
  if(NOT EXISTS "${folder}/TorchConfig.cmake" AND NOT TARGET torch)
    # No version is as high as this, so the search lists its candidates and loads none.
    set(StokerProbe_ROOT ${Torch_ROOT} $ENV{Torch_ROOT} $ENV{Torch_DIR})
    find_package(StokerProbe 9999 CONFIG QUIET NAMES Torch)
    unset(StokerProbe_DIR CACHE)
    list(POP_FRONT StokerProbe_CONSIDERED_CONFIGS config)
    get_filename_component(folder "${config}" DIRECTORY)
  endif()
  set(PACKAGE_VERSION "")
  set(prefix "")
  if(EXISTS "${folder}/TorchConfig.cmake")
    include("${folder}/TorchConfigVersion.cmake")
    get_filename_component(prefix "${folder}/../../.." ABSOLUTE)
  endif()
  set(StokerTorch_VERSION "${PACKAGE_VERSION}" PARENT_SCOPE)
  set(StokerTorch_PREFIX "${prefix}" PARENT_SCOPE)
  set(StokerTorch_PACKAGE "${folder}" PARENT_SCOPE)
endfunction()

function(stoker_judge_torch)
  set(problem "")
  set(found "${StokerTorch_PREFIX} has LibTorch ${StokerTorch_VERSION}")
  string(REGEX MATCH "^[0-9]+\\.[0-9]+" release "${StokerTorch_VERSION}")
  string(REGEX MATCH "^[0-9]+\\.[0-9]+" wanted "${StokerTorch_BUILT_WITH}")
  if(NOT release AND NOT TARGET torch)
    set(problem "Stoker found no LibTorch. Add the folder that has share/cmake/Torch to CMAKE_PREFIX_PATH.")
  elseif(release AND release VERSION_LESS 2.11)
    set(problem "Stoker needs LibTorch 2.11 or later, but ${found}. Set Torch_DIR to a newer one's share/cmake/Torch.")
  elseif(release AND wanted AND NOT release VERSION_EQUAL wanted)
    string(CONCAT problem "This Stoker was built with LibTorch ${StokerTorch_BUILT_WITH}, but ${found}. "
                          "LibTorch's binary interface changes with each release, so build Stoker with that one.")
  endif()
  set(StokerTorch_PROBLEM "${problem}" PARENT_SCOPE)
endfunction()

# Sets StokerTorch_NVCC to the compiler of a CUDA toolkit that suits this LibTorch, or to nothing.
function(stoker_find_toolkit)
  set(StokerTorch_NVCC "" PARENT_SCOPE)
  if(MSVC AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    # LibTorch's package would make clang-cl the host compiler, which nvcc refuses.
    message(STATUS "Stoker: ignoring any CUDA toolkit, which on Windows works only with MSVC")
    return()
  endif()
  get_filename_component(chosen "${CMAKE_CUDA_COMPILER}" DIRECTORY)
  find_program(STOKER_NVCC nvcc DOC "The CUDA toolkit's compiler, or OFF to do without the toolkit"
    HINTS ${chosen} ${CUDAToolkit_ROOT} ${CUDA_TOOLKIT_ROOT_DIR} ENV CUDA_PATH ENV CUDA_HOME
    PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT STOKER_NVCC)
    return()
  endif()
  if(EXISTS "${StokerTorch_PREFIX}/version.py")
    file(STRINGS "${StokerTorch_PREFIX}/version.py" line REGEX "^cuda")
    string(REGEX MATCH "[0-9]+" major "${line}")
    execute_process(COMMAND "${STOKER_NVCC}" --version OUTPUT_VARIABLE banner ERROR_QUIET)
    if(NOT banner MATCHES "release ${major}\\.")
      message(STATUS "Stoker: ignoring ${STOKER_NVCC}, since this LibTorch is for CUDA ${major}")
      return()
    endif()
  endif()
  set(StokerTorch_NVCC "${STOKER_NVCC}" PARENT_SCOPE)
endfunction()

# LibTorch's own targets, with stand-ins for those that its package would have made from the toolkit.
function(stoker_import_torch_without_toolkit)
  message(STATUS "Stoker: using the CUDA build of LibTorch ${StokerTorch_VERSION} without the CUDA toolkit")
  foreach(target torch::cudart torch::nvtoolsext caffe2::mkl protobuf::libprotobuf)
    if(NOT TARGET ${target})
      add_library(${target} INTERFACE IMPORTED)
    endif()
  endforeach()
  file(GLOB runtime "${StokerTorch_PREFIX}/../nvidia/*/lib/libcudart.so.*" "${StokerTorch_PREFIX}/lib/libcudart*.so*")
  set_target_properties(torch::cudart PROPERTIES INTERFACE_LINK_LIBRARIES "${runtime}" STOKER_IS_STAND_IN TRUE)
  include("${StokerTorch_PACKAGE}/../Caffe2/Caffe2Targets.cmake")
  target_include_directories(torch INTERFACE
    "${StokerTorch_PREFIX}/include" "${StokerTorch_PREFIX}/include/torch/csrc/api/include")
endfunction()

function(stoker_add_torch_target)
  add_library(StokerTorch::torch INTERFACE IMPORTED)
  set_property(GLOBAL PROPERTY STOKER_TORCH_PREFIX "${StokerTorch_PREFIX}")
  target_link_libraries(StokerTorch::torch INTERFACE torch)
  # A PyPI torch loads the NVIDIA libraries beside it, but the linker would check it against the toolkit's older ones.
  file(GLOB folders "${StokerTorch_PREFIX}/../nvidia/*/lib")
  foreach(folder IN LISTS folders)
    target_link_options(StokerTorch::torch INTERFACE "LINKER:-rpath-link,${folder}")
  endforeach()
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    # PyPI's torch exports a copy of std::filesystem whose remove_all can crash. So the real one is loaded first.
    target_link_options(StokerTorch::torch INTERFACE "LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state")
  endif()
endfunction()

stoker_locate_torch()
stoker_judge_torch()
if(StokerTorch_PROBLEM)
  set(StokerTorch_FOUND FALSE)
  if(StokerTorch_FIND_REQUIRED)
    message(FATAL_ERROR "${StokerTorch_PROBLEM}")
  endif()
  return()
endif()

if(NOT TARGET torch AND (EXISTS "${StokerTorch_PREFIX}/lib/libtorch_cuda.so" OR
                         EXISTS "${StokerTorch_PREFIX}/lib/torch_cuda.lib"))
  stoker_find_toolkit()
  if(NOT StokerTorch_NVCC)
    stoker_import_torch_without_toolkit()
  elseif(NOT CMAKE_CUDA_COMPILER)
    # LibTorch's package enables the CUDA language, which by itself looks for nvcc only on PATH.
    set(CMAKE_CUDA_COMPILER "${StokerTorch_NVCC}" CACHE FILEPATH "CUDA compiler")
  endif()
endif()
if(NOT TARGET torch)
  # LibTorch's package would otherwise take its other half from any LibTorch that is on the search path.
  set(Caffe2_DIR "${StokerTorch_PREFIX}/share/cmake/Caffe2" CACHE PATH "LibTorch's own libraries" FORCE)
  find_package(Torch REQUIRED CONFIG PATHS "${StokerTorch_PACKAGE}" NO_DEFAULT_PATH)
endif()
if(NOT TARGET StokerTorch::torch)
  stoker_add_torch_target()
endif()

set(StokerTorch_HAS_TOOLKIT FALSE)
if(TARGET torch_cuda AND TARGET torch::cudart)
  get_target_property(StokerTorch_IS_STAND_IN torch::cudart STOKER_IS_STAND_IN)
  if(NOT StokerTorch_IS_STAND_IN)
    set(StokerTorch_HAS_TOOLKIT TRUE)
  endif()
endif()
set(StokerTorch_FOUND TRUE)
