tether_add_test(ranking_test SOURCES ranking_test.cc LIBRARIES tether_core)
