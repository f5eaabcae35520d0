tether_add_proto(tether_keeper_proto ROOT "${PROJECT_SOURCE_DIR}"
                 FILES daemon/keeper/formats/keeper.proto)

# The messages and files that the daemon shares with its keepers.
add_library(tether_keeper_formats STATIC formats/channel.cc formats/log_reader.cc
                                         formats/log_writer.cc formats/record.cc)
target_link_libraries(tether_keeper_formats PUBLIC tether_keeper_proto tether_common)

add_executable(tether-keeper
               claim.cc confinement.cc exec.cc keeper.cc late_signals.cc line_matcher.cc main.cc
               notices.cc orphan_cleanup.cc output_tail.cc owner.cc record_folder.cc spawner.cc
               task_io.cc tracing.cc tree.cc warden.cc)
tether_prefer_static(protobuf_lite protobuf-lite)
tether_prefer_static(re2_archive re2)
target_link_libraries(tether-keeper PRIVATE tether_keeper_formats tether_os tether_small_program)
target_link_libraries(tether-keeper PRIVATE tether_keeper_proto ${protobuf_lite} ${re2_archive})
install(TARGETS tether-keeper)
