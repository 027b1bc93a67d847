set(core_layers core runtime io data optim nn eval checkpoint train)
list(TRANSFORM core_layers APPEND /*.cpp OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ${patterns})
stoker_add_library(stoker stoker ${core_sources})
target_link_libraries(stoker PUBLIC torch nlohmann_json::nlohmann_json)

file(GLOB_RECURSE model_sources CONFIGURE_DEPENDS models/*.cpp)
stoker_add_library(stoker_models models ${model_sources})
target_link_libraries(stoker_models PUBLIC stoker::stoker)
