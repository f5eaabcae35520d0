add_library(tether_topology STATIC topology.cc)
target_link_libraries(tether_topology PUBLIC tether_common)

add_executable(tether-bind main.cc)
target_link_libraries(tether-bind PRIVATE tether_topology tether_small_program)
install(TARGETS tether-bind)
