# Installs the headers and the package that find_package(kerf) reads, and packs the two into an archive.

include(CMakePackageConfigHelpers)

set(package_folder share/cmake/kerf)
install(DIRECTORY include/kerf DESTINATION include)
install(TARGETS kerf EXPORT kerf INCLUDES DESTINATION include)
install(EXPORT kerf NAMESPACE kerf:: FILE kerf-config.cmake DESTINATION ${package_folder})

# A public name is never withdrawn, so any later version will do.
set(version_file "${PROJECT_BINARY_DIR}/kerf-config-version.cmake")
write_basic_package_version_file("${version_file}" COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES "${version_file}" DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME kerf-${PROJECT_VERSION})
  include(CPack)
endif()
