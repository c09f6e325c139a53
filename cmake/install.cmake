include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/trestle)
install(TARGETS trestle trestle_cli EXPORT trestle)
if(TARGET trestle_shared)
  install(TARGETS trestle_shared EXPORT trestle)
endif()
install(DIRECTORY include/trestle TYPE INCLUDE)
install(EXPORT trestle NAMESPACE trestle:: FILE trestle-targets.cmake DESTINATION ${package_folder})

configure_package_config_file(cmake/trestle-config.cmake.in trestle-config.cmake
                              INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(trestle-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/trestle-config.cmake
              ${PROJECT_BINARY_DIR}/trestle-config-version.cmake DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_CONTACT "The Trestle authors")
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libabsl-dev, libfmt-dev, libprotobuf-dev")
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "/build[^/]*/")
  include(CPack)
endif()
