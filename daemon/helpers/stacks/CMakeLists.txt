pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw libelf)

# The pure parts.
add_library(tether_stacks_report STATIC compare.cc output.cc place.cc)
target_link_libraries(tether_stacks_report PUBLIC tether_core tether_os)

# The parts that read processes.
add_library(tether_stacks_reader STATIC access.cc assisted_child.cc collect.cc observe.cc python.cc
                                        snapshot.cc subjects.cc unwinder.cc)
target_link_libraries(tether_stacks_reader PUBLIC tether_stacks_report PkgConfig::LIBDW
                                                  Threads::Threads)

add_executable(tether-stacks main.cc)
target_link_libraries(tether-stacks PRIVATE tether_stacks_reader tether_small_program)
install(TARGETS tether-stacks)
