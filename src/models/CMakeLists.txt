find_package(StokerText QUIET COMPONENTS sentencepiece)
if(NOT StokerText_FOUND)
  message(STATUS "Leaving out stoker::models, which needs utf8proc, PCRE2 and SentencePiece")
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
stoker_add_library(stoker_models models ${sources})
target_link_libraries(stoker_models
  PUBLIC stoker::stoker
  PRIVATE StokerText::utf8proc StokerText::pcre2 StokerText::sentencepiece)
