# Unlike the other tests it is optimised as the product is: it spends its time running.
add_executable(simulation cluster.cc daemon.cc describe.cc etcd.cc invariants.cc keepers.cc main.cc
                          outcomes.cc revisions.cc sharing.cc simulation.cc workload.cc world.cc)
set_target_properties(simulation PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(simulation PRIVATE tether_driver tether_store)

if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT TETHER_SANITIZE)
  set(seeds 10000)
else()
  set(seeds 1000)
endif()
add_test(NAME simulation COMMAND simulation --seeds ${seeds})
set_tests_properties(simulation PROPERTIES TIMEOUT 600)
