add_library(tether_client STATIC
            src/background.cc src/client.cc src/connection.cc src/endpoint.cc src/from_wire.cc
            src/group.cc src/guard_table.cc src/hosted_threads.cc src/lock.cc src/member.cc
            src/member_calls.cc src/membership.cc src/outbox.cc src/remote.cc src/resource.cc
            src/stacks.cc src/stall_guard.cc src/status.cc src/stop.cc src/streams.cc
            src/surroundings.cc src/task_link.cc src/to_wire.cc)
add_library(tether::client ALIAS tether_client)
target_compile_features(tether_client PUBLIC cxx_std_20)
target_include_directories(tether_client PUBLIC
                           "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
                           "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(tether_client PRIVATE tether_common tether_proto Threads::Threads)
file(RELATIVE_PATH headers_to_programs
     "${CMAKE_INSTALL_FULL_INCLUDEDIR}/tether" "${CMAKE_INSTALL_FULL_BINDIR}")
target_compile_definitions(tether_client PRIVATE TETHER_BINDIR="${CMAKE_INSTALL_FULL_BINDIR}"
                                                 TETHER_HEADERS_TO_BINDIR="${headers_to_programs}")

add_subdirectory(files)
add_subdirectory(cli)
