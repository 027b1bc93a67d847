include(CMakePackageConfigHelpers)
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/stoker")

get_property(libraries GLOBAL PROPERTY STOKER_LIBRARIES)
install(TARGETS ${libraries} EXPORT stoker-targets)
install(DIRECTORY include/stoker TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT stoker-targets NAMESPACE stoker:: DESTINATION "${package_dir}")

configure_package_config_file(cmake/stoker-config.cmake.in stoker-config.cmake INSTALL_DESTINATION "${package_dir}")
write_basic_package_version_file(stoker-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/stoker-config.cmake" "${PROJECT_BINARY_DIR}/stoker-config-version.cmake"
        DESTINATION "${package_dir}")
