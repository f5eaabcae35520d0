tether_add_test(bind_test SOURCES topology_test.cc LIBRARIES tether_topology)
