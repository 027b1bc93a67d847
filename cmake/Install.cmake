include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/stoker")
set(own_folder "$ORIGIN")
if(APPLE)
  set(own_folder "@loader_path")
endif()

get_property(libraries GLOBAL PROPERTY STOKER_LIBRARIES)
# Each library has its own export, so that a consumer needs only the dependencies of the components that it asks for.
foreach(library IN LISTS libraries)
  get_target_property(component ${library} EXPORT_NAME)
  if(NOT DEFINED CMAKE_INSTALL_RPATH)
    # A shared library finds its siblings wherever the folder is moved, and its dependencies where they were built.
    set_target_properties(${library} PROPERTIES INSTALL_RPATH "${own_folder}" INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  install(TARGETS ${library} EXPORT ${component}-targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(EXPORT ${component}-targets NAMESPACE stoker:: DESTINATION "${package_dir}")
endforeach()

get_property(apps GLOBAL PROPERTY STOKER_APPS)
file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
foreach(app IN LISTS apps)
  if(NOT DEFINED CMAKE_INSTALL_RPATH)
    set_target_properties(${app} PROPERTIES INSTALL_RPATH "${own_folder}/${bin_to_lib}" INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  # The apps are optional, so that a tree in which only stoker-libraries was built can be installed too.
  install(TARGETS ${app} OPTIONAL)
endforeach()
if(WIN32 AND apps)
  # Windows has no search path within a program, so the DLLs that the build put beside the apps go with them.
  list(GET apps 0 app)
  install(DIRECTORY "$<TARGET_FILE_DIR:${app}>/" TYPE BIN OPTIONAL FILES_MATCHING PATTERN *.dll)
endif()

install(DIRECTORY cmake/modules DESTINATION "${package_dir}")
install(DIRECTORY include/stoker TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

configure_package_config_file(cmake/stoker-config.cmake.in stoker-config.cmake INSTALL_DESTINATION "${package_dir}")
write_basic_package_version_file(stoker-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/stoker-config.cmake" "${PROJECT_BINARY_DIR}/stoker-config-version.cmake"
        DESTINATION "${package_dir}")
