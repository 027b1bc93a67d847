# PyPI's and the official LibTorch have a copy of fmt among their headers, which hides the one in /usr/include. A target
# that links fmt::fmt, or spdlog, would then be compiled for one version and linked with another. This makes `target`
# see fmt::fmt's own headers. It changes no other target, and does nothing where LibTorch has no such copy.
function(stoker_put_fmt_headers_first target)
  get_property(torch GLOBAL PROPERTY STOKER_TORCH_PREFIX)
  get_property(folder GLOBAL PROPERTY STOKER_FMT_FOLDER)
  if(NOT folder OR NOT EXISTS "${torch}/include/fmt" OR folder PATH_EQUAL "${torch}/include")
    return()
  endif()
  # A compiler cannot be told to search /usr/include earlier, so each header gets one that forwards to it.
  set(forwarders "${CMAKE_BINARY_DIR}/stoker_fmt")
  file(GLOB headers RELATIVE "${folder}" "${folder}/fmt/*.h")
  set(quiet "#pragma GCC system_header")
  if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
    set(quiet "#pragma system_header")
  endif()
  foreach(header IN LISTS headers)
    file(CONFIGURE OUTPUT "${forwarders}/${header}" CONTENT "${quiet}\n#include \"${folder}/${header}\"\n")
  endforeach()
  target_include_directories(${target} BEFORE PRIVATE "${forwarders}")
endfunction()

# Now, since an imported fmt::fmt is not visible from the folder of a host that embeds Stoker.
function(stoker_locate_fmt_headers)
  get_target_property(folders fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
  foreach(folder IN LISTS folders)
    string(REGEX REPLACE "^\\$<BUILD_INTERFACE:(.*)>$" "\\1" folder "${folder}")
    if(EXISTS "${folder}/fmt/format.h")
      set_property(GLOBAL PROPERTY STOKER_FMT_FOLDER "${folder}")
    endif()
  endforeach()
endfunction()

stoker_locate_fmt_headers()
