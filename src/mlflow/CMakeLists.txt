if(NOT TARGET stoker::hub)
  message(STATUS "Stoker: leaving out stoker::mlflow, which needs the HTTP client of stoker::hub")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
stoker_add_library(stoker_mlflow mlflow ${sources})
target_link_libraries(stoker_mlflow PUBLIC stoker::stoker PRIVATE stoker::hub)
