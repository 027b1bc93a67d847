# Makes the executable `target` ready to run on Windows, and does nothing elsewhere. It copies the DLLs that the program
# needs beside it, and embeds a manifest by which its arguments and narrow strings are UTF-8 and its paths may be long.
function(stoker_prepare_program target)
  if(NOT WIN32)
    return()
  endif()
  target_sources(${target} PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/program.manifest")
  stoker_locate_torch_dlls(torch_folder)
  add_custom_command(TARGET ${target} POST_BUILD
    COMMAND "${CMAKE_COMMAND}" "-DTORCH=${torch_folder}" "-DOTHERS=$<TARGET_RUNTIME_DLLS:${target}>"
            "-DFOLDER=$<TARGET_FILE_DIR:${target}>" -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/copy_dlls.cmake"
    VERBATIM)
endfunction()

# LibTorch's targets name only some of its DLLs, and not those of OpenMP, libuv or CUDA.
function(stoker_locate_torch_dlls result)
  get_property(torch GLOBAL PROPERTY STOKER_TORCH_PREFIX)
  set(folder "${torch}/lib")
  if(EXISTS "${torch}/bin/torch_cpu.dll")
    set(folder "${torch}/bin")  # conda's and vcpkg's layout, where it lies among the DLLs that it needs.
  endif()
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()
