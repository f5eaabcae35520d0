add_library(tether_client STATIC
            src/stacks.cc
            src/client.cc src/connection.cc src/endpoint.cc src/from_wire.cc src/group.cc
            src/status.cc src/streams.cc src/surroundings.cc src/to_wire.cc)
add_library(tether::client ALIAS tether_client)
target_compile_features(tether_client PUBLIC cxx_std_20)
target_include_directories(tether_client PUBLIC
                           "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
                           "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(tether_client PRIVATE tether_common tether_proto Threads::Threads)
set_source_files_properties(src/endpoint.cc PROPERTIES
                            COMPILE_DEFINITIONS TETHER_BINDIR="${CMAKE_INSTALL_FULL_BINDIR}")

install(DIRECTORY include/tether DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")

add_subdirectory(files)
add_subdirectory(cli)
