# What stoker::stoker needs. A target that the host project already has is taken as it is, wherever it came from.
list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}/modules")

find_package(Threads REQUIRED)
include(StokerIconv)
find_package(StokerTorch MODULE REQUIRED)
if(NOT PROJECT_IS_TOP_LEVEL)
  # LibTorch's targets name each other in generator expressions, which CMake evaluates in the host's folder.
  get_directory_property(stoker_torch_targets IMPORTED_TARGETS)
  list(FILTER stoker_torch_targets INCLUDE REGEX "^((torch|c10)(_.+)?|headeronly)$")
  set_property(TARGET ${stoker_torch_targets} PROPERTY IMPORTED_GLOBAL TRUE)
endif()
set(stoker_newest_tested_torch 2.16)
string(REGEX MATCH "^[0-9]+\\.[0-9]+" stoker_torch_release "${StokerTorch_VERSION}")
if(stoker_torch_release AND stoker_torch_release VERSION_GREATER stoker_newest_tested_torch)
  message(WARNING "LibTorch ${StokerTorch_VERSION} is newer than ${stoker_newest_tested_torch}, the newest that Stoker "
                  "has been tested with. Stoker uses some of LibTorch's internals, which any release may change. Run "
                  "Stoker's tests, and if they or the build fail, look in src/torch_compat first.")
endif()
get_target_property(stoker_torch_configurations torch IMPORTED_CONFIGURATIONS)
if(MSVC AND stoker_torch_configurations STREQUAL "RELEASE")
  # Visual Studio's generator chooses the configuration only when it builds, so the compiler has to check this.
  add_compile_definitions(STOKER_LIBTORCH_IS_FOR_RELEASE)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/FindOrFetch.cmake")
stoker_find_or_fetch(fmt 9 fmt::fmt fmtlib/fmt 12.1.0 FMT_INSTALL=${STOKER_INSTALL})
stoker_find_or_fetch(spdlog 1.10 spdlog::spdlog gabime/spdlog v1.17.0
                     SPDLOG_INSTALL=${STOKER_INSTALL} SPDLOG_FMT_EXTERNAL=ON)
stoker_find_or_fetch(nlohmann_json 3.11 nlohmann_json::nlohmann_json nlohmann/json v3.12.0
                     JSON_Install=${STOKER_INSTALL} JSON_SystemInclude=ON)
include(StokerPrograms)
include(StokerFmtHeaders)
