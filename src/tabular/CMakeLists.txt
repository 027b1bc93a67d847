find_package(Parquet CONFIG QUIET)
find_package(utf8proc CONFIG QUIET)
if(NOT TARGET Parquet::parquet_shared OR Parquet_VERSION VERSION_LESS 19 OR NOT utf8proc_FOUND)
  message(STATUS "Leaving out stoker::tabular, which needs Apache Arrow 19 or later with Parquet, and utf8proc")
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
stoker_add_library(stoker_tabular tabular ${sources})
target_link_libraries(stoker_tabular
  PUBLIC stoker::stoker
  PRIVATE Parquet::parquet_shared Arrow::arrow_shared utf8proc::utf8proc)
