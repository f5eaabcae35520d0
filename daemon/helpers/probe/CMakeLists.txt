add_executable(tether-probe command.cc http.cc log.cc main.cc port.cc)
tether_prefer_static(re2_archive re2)
target_link_libraries(tether-probe PRIVATE tether_os tether_proto ${re2_archive} tether_grpc_static)
install(TARGETS tether-probe)
