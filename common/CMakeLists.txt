# The few conventions that the daemon and its clients must agree on. Needs only the C library.
add_library(tether_common STATIC fd.cc fmt.cc home.cc paths.cc shell.cc signals.cc slurm.cc spawn.cc
                                 text.cc units.cc unix_socket.cc variables.cc version.cc
                                 batch/item_command.cc gpus/devices.cc gpus/visible_gpus.cc)
set_source_files_properties(fmt.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
tether_optimize(tether_common)
target_compile_definitions(tether_common PRIVATE TETHER_VERSION="${PROJECT_VERSION}")

add_subdirectory(diagnosis)
add_subdirectory(os)
