tether_add_test(daemon_test SOURCES keeper_formats_test.cc key_queue_test.cc log_shares_test.cc
                                    startup_test.cc
                LIBRARIES tether_runtime protobuf-lite)
target_compile_definitions(daemon_test PRIVATE
                           TETHER_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
