tether_add_test(common_test SOURCES batch_test.cc fd_test.cc home_test.cc shell_test.cc
                signals_test.cc text_test.cc units_test.cc
                LIBRARIES tether_common)
