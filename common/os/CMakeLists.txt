add_library(tether_os STATIC
            cgroup.cc clock.cc file_id.cc process.cc remove_tree.cc socket.cc user.cc)
target_link_libraries(tether_os PUBLIC tether_common)
