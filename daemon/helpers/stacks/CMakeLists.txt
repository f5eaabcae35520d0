pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw libelf)

# The pure parts.
add_library(tether_stacks_report STATIC compare.cc output.cc place.cc)
target_link_libraries(tether_stacks_report PUBLIC tether_core tether_os)

add_executable(tether-stacks access.cc assisted_child.cc collect.cc main.cc observe.cc python.cc
                             snapshot.cc unwinder.cc)
target_link_libraries(tether-stacks PRIVATE tether_stacks_report tether_small_program
                                            PkgConfig::LIBDW Threads::Threads)
install(TARGETS tether-stacks)
