find_package(StokerText QUIET COMPONENTS sentencepiece)
if(NOT StokerText_FOUND)
  message(STATUS "Stoker: leaving out stoker::models, which needs utf8proc, PCRE2 and SentencePiece")
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
stoker_add_library(stoker_models models ${sources})
target_link_libraries(stoker_models
  PUBLIC stoker::stoker
  PRIVATE StokerText::utf8proc StokerText::pcre2 StokerText::sentencepiece)

# SentencePiece 0.1 exports a FLAGS_minloglevel of 32 bytes, and LibTorch one of 4 that it does not use. The library
# that is loaded first provides both, and if that is LibTorch, SentencePiece overwrites what lies behind it.
file(STRINGS "${StokerText_sentencepiece_LIBRARY}" clashing_flag REGEX "^FLAGS_minloglevel$" LIMIT_COUNT 1)
if(clashing_flag AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(stoker_models
    PUBLIC "LINKER:--push-state,--no-as-needed,${StokerText_sentencepiece_LIBRARY},--pop-state")
endif()
