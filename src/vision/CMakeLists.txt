find_package(StokerImage QUIET)
if(NOT StokerImage_FOUND)
  message(STATUS "Stoker: leaving out stoker::vision, which needs libjpeg-turbo, libpng, libwebp and libexif")
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
stoker_add_library(stoker_vision vision ${sources})
target_link_libraries(stoker_vision PUBLIC stoker::stoker PRIVATE StokerImage::codecs)
