# Finds the libraries under Stoker's tokenizers, as StokerText::utf8proc and StokerText::pcre2, and with the
# component sentencepiece also StokerText::sentencepiece.
#
# It looks for the files themselves, since Debian's packages have no CMake configuration. The names are Stoker's own
# so as not to clash with the Find modules that Arrow, or the host project, has for the same libraries.

find_path(StokerText_utf8proc_INCLUDE_DIR utf8proc.h)
find_library(StokerText_utf8proc_LIBRARY utf8proc)
find_path(StokerText_pcre2_INCLUDE_DIR pcre2.h)
find_library(StokerText_pcre2_LIBRARY pcre2-8)
set(stoker_text_libraries utf8proc pcre2)
if("sentencepiece" IN_LIST StokerText_FIND_COMPONENTS)
  find_path(StokerText_sentencepiece_INCLUDE_DIR sentencepiece_processor.h)
  find_library(StokerText_sentencepiece_LIBRARY sentencepiece)
  list(APPEND stoker_text_libraries sentencepiece)
endif()

set(stoker_text_paths "")
foreach(stoker_text_library IN LISTS stoker_text_libraries)
  list(APPEND stoker_text_paths StokerText_${stoker_text_library}_LIBRARY StokerText_${stoker_text_library}_INCLUDE_DIR)
endforeach()
mark_as_advanced(${stoker_text_paths})

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(StokerText REQUIRED_VARS ${stoker_text_paths})

foreach(stoker_text_library IN LISTS stoker_text_libraries)
  if(StokerText_FOUND AND NOT TARGET StokerText::${stoker_text_library})
    add_library(StokerText::${stoker_text_library} UNKNOWN IMPORTED)
    set_target_properties(StokerText::${stoker_text_library} PROPERTIES
      IMPORTED_LOCATION "${StokerText_${stoker_text_library}_LIBRARY}"
      INTERFACE_INCLUDE_DIRECTORIES "${StokerText_${stoker_text_library}_INCLUDE_DIR}")
    if(WIN32 AND stoker_text_library STREQUAL "sentencepiece")
      # It is a static library there, and only its own package knows what else to link.
      find_package(sentencepiece CONFIG QUIET)
      target_link_libraries(StokerText::sentencepiece INTERFACE
        $<TARGET_NAME_IF_EXISTS:sentencepiece> $<TARGET_NAME_IF_EXISTS:sentencepiece-static>)
    endif()
  endif()
endforeach()
