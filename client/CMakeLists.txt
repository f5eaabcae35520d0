add_library(tether_client STATIC
            src/client.cc src/group.cc src/stacks.cc src/status.cc src/streams.cc
            src/exec.cc src/terminal.cc src/member/on_terminate.cc
            src/connection/connection.cc src/connection/differences.cc src/connection/endpoint.cc
            src/connection/remote.cc src/connection/surroundings.cc
            src/revision.cc
            src/wire/from_wire.cc src/wire/to_wire.cc
            src/member/background.cc src/member/guard_table.cc src/member/hosted_threads.cc
            src/member/lock.cc src/member/member.cc src/member/member_calls.cc
            src/member/membership.cc src/member/outbox.cc src/member/resource.cc
            src/member/stall_guard.cc src/member/stop.cc src/member/task_link.cc)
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
