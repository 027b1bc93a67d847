# For scripts/test-gpu: answers find_package from the headers and sources in STOKER_PACKED, with no installed library.

function(stoker_provide_headers target)
  if(NOT TARGET ${target})
    add_library(${target} INTERFACE IMPORTED GLOBAL)
    # Not as system headers, which would come after LibTorch's own copy of fmt.
    set_target_properties(${target} PROPERTIES SYSTEM OFF)
    target_include_directories(${target} INTERFACE "${STOKER_PACKED}/include")
    target_compile_definitions(${target} INTERFACE ${ARGN})
  endif()
endfunction()

macro(stoker_provide_package method package)
  if("${package}" MATCHES "^(fmt|spdlog|nlohmann_json)$")
    stoker_provide_headers(${package}::${package} FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)
    set(${package}_FOUND TRUE)
  elseif("${package}" STREQUAL "GTest")
    set(INSTALL_GTEST OFF)
    add_subdirectory("${STOKER_PACKED}/googletest" googletest EXCLUDE_FROM_ALL SYSTEM)
    set(GTest_FOUND TRUE)
  endif()
endmacro()

cmake_language(SET_DEPENDENCY_PROVIDER stoker_provide_package SUPPORTED_METHODS FIND_PACKAGE)
