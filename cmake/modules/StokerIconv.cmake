# Defines StokerIconv::iconv. glibc has iconv built in, while macOS and conda have a library of its own for it.
# On Windows the target is empty, since the system converts text.
# CMake's FindIconv is not used, since it leaves variables in the host project.
if(NOT TARGET StokerIconv::iconv)
  add_library(StokerIconv::iconv INTERFACE IMPORTED)
  if(NOT WIN32)
    find_library(STOKER_ICONV_LIBRARY iconv)
  endif()
  if(STOKER_ICONV_LIBRARY)
    target_link_libraries(StokerIconv::iconv INTERFACE "${STOKER_ICONV_LIBRARY}")
  endif()
endif()
