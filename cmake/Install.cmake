# Installs the client library, for find_package(tether) and for pkg-config. Every path that these
# files hold is relative, so the installation can be moved.

include(CMakePackageConfigHelpers)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/tether")
set(staging "${PROJECT_BINARY_DIR}/package")

set_target_properties(tether_client PROPERTIES EXPORT_NAME client)
set_target_properties(tether_common PROPERTIES EXPORT_NAME internal_common)
set_target_properties(tether_proto PROPERTIES EXPORT_NAME internal_proto)
install(TARGETS tether_client tether_common tether_proto EXPORT tether)
install(EXPORT tether NAMESPACE tether:: FILE tether-targets.cmake DESTINATION "${package_folder}")

install(DIRECTORY client/include/tether DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES cmake/installation.h.in RENAME installation.h
        DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/tether")

write_basic_package_version_file("${staging}/tether-config-version.cmake"
                                 COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tether-config.cmake "${staging}/tether-config-version.cmake"
        DESTINATION "${package_folder}")

file(RELATIVE_PATH pc_to_includedir
     "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/tether.pc.in "${staging}/tether.pc" @ONLY)
install(FILES "${staging}/tether.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

install(CODE "message(STATUS [[For the Python client, run: pip install ${PROJECT_SOURCE_DIR}]])")
