tether_add_test(diagnosis_test SOURCES diagnoser_test.cc LIBRARIES tether_diagnosis tether_common)
target_compile_definitions(diagnosis_test PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples")
