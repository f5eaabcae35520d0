find_package(rapidcheck REQUIRED)

tether_add_test(core_test SOURCES lock_table_test.cc meeting_test.cc ranking_test.cc verdict_test.cc
                LIBRARIES tether_core rapidcheck)
# Their private names are alike.
set_target_properties(core_test PROPERTIES UNITY_BUILD OFF)
set_tests_properties(core_test PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=2000")
