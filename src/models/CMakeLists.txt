file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
stoker_add_library(stoker_models models ${sources})
target_link_libraries(stoker_models PUBLIC stoker::stoker)
