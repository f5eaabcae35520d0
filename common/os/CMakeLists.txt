add_library(tether_os STATIC
            cgroup.cc clock.cc file_id.cc launched_ranks.cc memory.cc remove_tree.cc socket.cc trace.cc unused_memory.cc user.cc)
target_link_libraries(tether_os PUBLIC tether_common Threads::Threads)

# The client library needs these too, and tether_common is installed with it.
target_sources(tether_common PRIVATE process.cc process_handle.cc)
