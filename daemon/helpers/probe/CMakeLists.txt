add_executable(tether-probe command.cc http.cc log.cc main.cc port.cc)
# RE2 comes with gRPC.
target_link_libraries(tether-probe PRIVATE
                      tether_client tether_os tether_common tether_grpc_headers tether_grpc_static)
install(TARGETS tether-probe)
