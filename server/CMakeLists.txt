find_package(Boost 1.74 REQUIRED)

# The health service is compiled in so that reflection can describe it.
tether_add_proto(tether_health_proto ROOT "${PROJECT_SOURCE_DIR}"
                 SERVICES server/transport/health.proto)

tether_add_proto(tether_question_proto ROOT "${PROJECT_SOURCE_DIR}"
                 FILES server/nodes/question.proto)

add_executable(tetherd
               host_mark.cc main.cc options.cc service.cc service_manager.cc startup.cc
               access/access.cc access/revocations.cc
               convert/from_proto.cc convert/to_proto.cc
               hooks/end_hook.cc hooks/hook_command.cc hooks/stuck_hook.cc
               metrics/metrics.cc metrics/metrics_server.cc
               profiles/profile_jobs.cc
               restarts/chain.cc restarts/restart.cc
               revisions/handlers.cc
               rpc/daemon.cc rpc/events.cc rpc/groups.cc rpc/input.cc rpc/items.cc rpc/live_figures.cc
               rpc/locks.cc rpc/members.cc rpc/queries.cc rpc/queues.cc rpc/resources.cc
               rpc/output/hints.cc rpc/output/logs.cc
               rpc/stacks.cc rpc/submission.cc
               rpc/interactive/attach.cc rpc/interactive/surroundings.cc
               transport/listener.cc transport/transport.cc
               nodes/answering.cc nodes/asking.cc nodes/group_view.cc nodes/log_view.cc
               nodes/own_answer.cc nodes/routing.cc nodes/sample_view.cc)
tether_prefer_static(reflection grpc++_reflection)
target_link_libraries(tetherd PRIVATE tether_cluster tether_proto tether_health_proto
                                      tether_question_proto tether_profile_lead ${reflection}
                                      tether_grpc_static Boost::headers)
# Beast is slow to compile, and nothing else needs it.
set_source_files_properties(metrics/metrics_server.cc PROPERTIES COMPILE_OPTIONS -O1)
install(TARGETS tetherd)
