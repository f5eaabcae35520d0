tether_add_proto(tether_keeper_proto ROOT "${PROJECT_SOURCE_DIR}"
                 FILES daemon/keeper/formats/keeper.proto)

# The messages and files that the daemon shares with its keepers.
add_library(tether_keeper_formats STATIC formats/channel.cc formats/log_pack.cc formats/log_reader.cc
                                         formats/log_writer.cc formats/record.cc)
target_link_libraries(tether_keeper_formats PUBLIC tether_keeper_proto tether_common)

add_executable(tether-keeper
               claim.cc keeper.cc keeper_socket.cc main.cc notices.cc orphan_cleanup.cc spawner.cc
               tracing.cc warden.cc
               task/confinement.cc task/exec.cc task/late_signals.cc task/line_matcher.cc
               task/output_tail.cc task/owner.cc task/record_folder.cc task/task_io.cc task/tree.cc)
set_target_properties(tether-keeper PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
tether_prefer_static(protobuf_lite protobuf-lite)
tether_prefer_static(re2_archive re2)
target_link_libraries(tether-keeper PRIVATE tether_keeper_formats tether_os tether_small_program)
target_link_libraries(tether-keeper PRIVATE tether_keeper_proto ${protobuf_lite} ${re2_archive})
install(TARGETS tether-keeper)
