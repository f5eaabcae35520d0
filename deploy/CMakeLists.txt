add_subdirectory(static)

configure_file(tether-tasks.service.in tether-tasks.service @ONLY)
foreach(manager system user)
  foreach(unit tetherd.service tether-shutdown.service)
    configure_file(${manager}/${unit}.in ${manager}/${unit} @ONLY)
    install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${manager}/${unit}" DESTINATION lib/systemd/${manager})
  endforeach()
  install(FILES ${manager}/tetherd.socket "${CMAKE_CURRENT_BINARY_DIR}/tether-tasks.service"
          DESTINATION lib/systemd/${manager})
endforeach()

install(FILES tether.sysusers RENAME tether.conf DESTINATION lib/sysusers.d)
install(FILES tetherd.8 DESTINATION "${CMAKE_INSTALL_MANDIR}/man8")
install(FILES ../config/tetherd.toml DESTINATION "${CMAKE_INSTALL_DATADIR}/tether")
