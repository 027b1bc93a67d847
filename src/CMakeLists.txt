set(core_layers core runtime io data optim nn eval checkpoint train)
list(TRANSFORM core_layers APPEND /*.cpp OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ${patterns})
list(FILTER core_sources EXCLUDE REGEX "/runtime/(backends|kernels)/[^/]*$")
stoker_add_library(stoker stoker ${core_sources})
include(runtime/backends/sources.cmake)
include(runtime/kernels/sources.cmake)
target_link_libraries(stoker PUBLIC torch nlohmann_json::nlohmann_json)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND Torch_VERSION VERSION_LESS 2.14)
  # PyPI's 2.11 exports a copy of std::filesystem whose remove_all crashes. So the real one is loaded first.
  target_link_options(stoker PUBLIC "LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state")
endif()

# Each optional component builds without the others, and is left out where a library that it needs is missing.
list(PREPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake/modules")
add_subdirectory(tabular)
add_subdirectory(hub)
add_subdirectory(models)
