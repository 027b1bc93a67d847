# Settings for Stoker's folders inside a host project. They keep each one's choices from harming the other.

if(NOT ${CMAKE_PROJECT_NAME}_VERSION)
  # CMake has just given Stoker's version to a host that states none.
  foreach(part "" _MAJOR _MINOR _PATCH _TWEAK)
    unset(CMAKE_PROJECT_VERSION${part} CACHE)
  endforeach()
endif()

# Under a host's -ffast-math no NaN could be detected, and its -Werror would judge Stoker by warnings of its choice.
if(MSVC)
  add_compile_options(/fp:precise /WX-)
else()
  add_compile_options(-fno-fast-math -Wno-error)
endif()
set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
# Stoker chooses its own batches, since file-local names are unique only within a folder.
set(CMAKE_UNITY_BUILD OFF)
if(BUILD_SHARED_LIBS AND CMAKE_CXX_VISIBILITY_PRESET)
  # Stoker marks no symbol for export.
  set(CMAKE_CXX_VISIBILITY_PRESET default)
endif()
