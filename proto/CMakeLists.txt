tether_add_proto(tether_proto ROOT "${CMAKE_CURRENT_SOURCE_DIR}"
                 FILES tether/v1/members.proto tether/v1/profile.proto tether/v1/queues.proto
                       tether/v1/revisions.proto
                       tether/v1/spec.proto tether/v1/stacks.proto tether/v1/status.proto
                 SERVICES tether/v1/service.proto)

install(DIRECTORY tether DESTINATION "${CMAKE_INSTALL_DATADIR}/tether/proto")
