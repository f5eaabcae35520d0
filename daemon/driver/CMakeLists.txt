add_library(tether_driver STATIC driver.cc journal.cc)
target_link_libraries(tether_driver PUBLIC tether_core)
tether_optimize(tether_driver)
