# Adds to `stoker` either the source for each part that a LibTorch may lack, or the stub that stands in for it.
set(backends "${CMAKE_CURRENT_LIST_DIR}")

# These include headers that the others must not see, and some need flags of their own.
function(stoker_add_backend name)
  cmake_parse_arguments(PARSE_ARGV 1 backend "" "" "OPTIONS")
  target_sources(stoker PRIVATE "${backends}/${name}.cpp")
  set_source_files_properties("${backends}/${name}.cpp" PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "${backend_OPTIONS}")
endfunction()

set(features "")
foreach(library torch_cpu torch_cuda)
  if(TARGET ${library})
    get_target_property(definitions ${library} INTERFACE_COMPILE_DEFINITIONS)
    list(APPEND features ${definitions})
  endif()
endforeach()

if(StokerTorch_HAS_TOOLKIT)
  stoker_add_backend(cuda OPTIONS -DUSE_CUDA)
  stoker_add_backend(cuda_graph OPTIONS -DUSE_CUDA)
  set_source_files_properties("${backends}/cuda.cpp" "${backends}/cuda_graph.cpp" PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
else()
  stoker_add_backend(no_cuda)
  stoker_add_backend(no_cuda_graph)
endif()

if(NOT USE_C10D_GLOO IN_LIST features)
  message(STATUS "Stoker: this LibTorch has no Gloo, so training is limited to one process")
  stoker_add_backend(no_c10d)
  return()
endif()

set(stand_ins "${CMAKE_CURRENT_BINARY_DIR}/gloo_stand_ins")
foreach(header algorithm.h common/error.h context.h rendezvous/store.h transport/device.h)
  file(CONFIGURE OUTPUT "${stand_ins}/gloo/${header}" CONTENT "#include \"torch_compat/gloo_declarations.h\"\n")
endforeach()
stoker_add_backend(c10d)
stoker_add_backend(store)
# The stand-ins are searched last, so that real headers win.
if(MSVC)
  stoker_add_backend(gloo OPTIONS "/external:I${stand_ins}")
else()
  stoker_add_backend(gloo OPTIONS "-idirafter${stand_ins}")
endif()

if(StokerTorch_HAS_TOOLKIT AND USE_C10D_NCCL IN_LIST features)
  # ProcessGroupNCCL's layout depends on NCCL's version, so the copy beside a PyPI torch comes first.
  find_path(STOKER_NCCL_INCLUDE_DIR nccl.h NO_DEFAULT_PATH
    PATHS "${StokerTorch_PREFIX}/../nvidia/nccl/include" "${StokerTorch_PREFIX}/include")
  find_path(STOKER_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
endif()
if(StokerTorch_HAS_TOOLKIT AND STOKER_NCCL_INCLUDE_DIR)
  stoker_add_backend(nccl OPTIONS "-isystem${STOKER_NCCL_INCLUDE_DIR}")
else()
  if(StokerTorch_HAS_TOOLKIT)
    message(NOTICE "Stoker: found no NCCL, so gradients will go between GPUs through Gloo; set STOKER_NCCL_INCLUDE_DIR")
  endif()
  stoker_add_backend(no_nccl)
endif()
