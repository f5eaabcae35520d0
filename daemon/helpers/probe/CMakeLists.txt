add_executable(tether-probe command.cc http.cc log.cc main.cc port.cc)
find_library(HTTP_PARSER http_parser REQUIRED)
# RE2 comes with gRPC.
target_link_libraries(tether-probe PRIVATE tether_os tether_proto tether_grpc_static "${HTTP_PARSER}")
install(TARGETS tether-probe)
