include(CMakePackageConfigHelpers)
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/stoker")

get_property(libraries GLOBAL PROPERTY STOKER_LIBRARIES)
# One export for each, so that a consumer needs the dependencies of only the components that it asks for.
foreach(library IN LISTS libraries)
  get_target_property(component ${library} EXPORT_NAME)
  install(TARGETS ${library} EXPORT ${component}-targets)
  install(EXPORT ${component}-targets NAMESPACE stoker:: DESTINATION "${package_dir}")
endforeach()
install(FILES cmake/modules/FindStokerText.cmake DESTINATION "${package_dir}")
install(DIRECTORY include/stoker TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

configure_package_config_file(cmake/stoker-config.cmake.in stoker-config.cmake INSTALL_DESTINATION "${package_dir}")
write_basic_package_version_file(stoker-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/stoker-config.cmake" "${PROJECT_BINARY_DIR}/stoker-config-version.cmake"
        DESTINATION "${package_dir}")
