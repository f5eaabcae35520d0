find_package(rapidcheck REQUIRED)
tether_add_test(core_test
                SOURCES admission_test.cc batches_test.cc cluster.cc lifecycle_test.cc lock_table_test.cc
                        lost_node_test.cc meeting_test.cc members_test.cc nodes_test.cc
                        private_etcd_test.cc progress_test.cc ranking_test.cc resources_test.cc
                        restart_rules_test.cc revisions_test.cc stuck_test.cc transcript.cc verdict_test.cc
                        watchdog_test.cc
                        added_task_test.cc file_watch_test.cc liveness_test.cc resubmission_test.cc
                        chain_test.cc start_time_test.cc
                LIBRARIES tether_common tether_core tether_store rapidcheck)
set_tests_properties(core_test PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=2000")
