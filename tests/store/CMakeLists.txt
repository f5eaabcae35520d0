find_package(nlohmann_json REQUIRED)
tether_add_test(store_test SOURCES codec_test.cc LIBRARIES tether_store nlohmann_json::nlohmann_json)
target_compile_definitions(store_test
                           PRIVATE RELEASED_ROWS="${CMAKE_CURRENT_SOURCE_DIR}/released_rows.json")
