# `cpack` packs what `cmake --install` installs. The name has the LibTorch release, since no other can load the archive.
string(REGEX MATCH "^[0-9]+\\.[0-9]+" torch_release "${StokerTorch_VERSION}")
set(linkage static)
if(BUILD_SHARED_LIBS)
  set(linkage shared)
endif()
string(TOLOWER "stoker-${PROJECT_VERSION}-torch${torch_release}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}-${linkage}"
       CPACK_PACKAGE_FILE_NAME)
set(CPACK_GENERATOR TGZ)
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
