find_package(SQLite3 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

add_library(tether_store STATIC codec.cc reader.cc schema.cc sqlite.cc store.cc)
target_link_libraries(tether_store PUBLIC tether_core
                                   PRIVATE SQLite::SQLite3 nlohmann_json::nlohmann_json)
