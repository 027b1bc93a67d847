find_package(Parquet CONFIG QUIET)
find_package(StokerText QUIET)
if(NOT TARGET Parquet::parquet_shared OR Parquet_VERSION VERSION_LESS 19 OR NOT StokerText_FOUND)
  message(STATUS "Stoker: leaving out stoker::tabular, which needs Apache Arrow 19 or later with Parquet, utf8proc and PCRE2")
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
stoker_add_library(stoker_tabular tabular ${sources})
target_link_libraries(stoker_tabular
  PUBLIC stoker::stoker
  PRIVATE Parquet::parquet_shared Arrow::arrow_shared StokerText::utf8proc)
