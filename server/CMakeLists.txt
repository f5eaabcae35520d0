# The health service is compiled in so that reflection can describe it.
find_path(GRPC_PROTO_ROOT grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto REQUIRED)
tether_add_proto(tether_health_proto ROOT "${GRPC_PROTO_ROOT}" SERVICES grpc/health/v1/health.proto)

add_executable(tetherd
               access.cc daemon.cc end_hook.cc events.cc from_proto.cc groups.cc input.cc
               listener.cc live_figures.cc locks.cc logs.cc main.cc members.cc metrics.cc
               options.cc queries.cc queues.cc resources.cc service.cc service_manager.cc stacks.cc
               startup.cc submission.cc to_proto.cc transport.cc)
tether_prefer_static(reflection grpc++_reflection)
target_link_libraries(tetherd PRIVATE tether_cluster tether_proto tether_health_proto ${reflection}
                                      tether_grpc_static PkgConfig::SYSTEMD)
install(TARGETS tetherd)
