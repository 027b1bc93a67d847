# Provides `target` from the host project, from an installed `package` of at least `version`, or, if the user allows it,
# from the release `tag` of a repository on GitHub. The other arguments are that project's options, as NAME=VALUE.
function(stoker_find_or_fetch package version target repository tag)
  if(NOT TARGET ${target})
    find_package(${package} ${version} QUIET)
  endif()
  if(TARGET ${target})
    return()
  endif()
  if(NOT STOKER_FETCH_DEPENDENCIES)
    message(FATAL_ERROR "Stoker needs ${package} ${version} or later, and found none. Install it, add its folder to "
                        "CMAKE_PREFIX_PATH, or pass -DSTOKER_FETCH_DEPENDENCIES=ON to build it from source.")
  endif()
  message(STATUS "Stoker: fetching ${package} ${tag}")
  foreach(option IN LISTS ARGN)
    string(REPLACE "=" ";" name_and_value "${option}")
    set(${name_and_value})
  endforeach()
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
  set(BUILD_SHARED_LIBS OFF)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE None)  # spdlog would otherwise choose one for the whole host project.
  endif()
  include(FetchContent)
  FetchContent_Declare(${package} URL "https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz"
                       TLS_VERIFY ON SYSTEM)
  FetchContent_MakeAvailable(${package})
endfunction()
