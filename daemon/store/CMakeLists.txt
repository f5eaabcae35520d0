find_package(SQLite3 REQUIRED)
find_path(MSGPACK_INCLUDE msgpack.hpp REQUIRED)

add_library(tether_codec STATIC codec.cc)
target_include_directories(tether_codec SYSTEM PRIVATE "${MSGPACK_INCLUDE}")
target_compile_definitions(tether_codec PRIVATE MSGPACK_NO_BOOST)
target_link_libraries(tether_codec PUBLIC tether_core)

add_library(tether_store STATIC reader.cc schema.cc sqlite.cc store.cc)
target_link_libraries(tether_store PUBLIC tether_codec PRIVATE SQLite::SQLite3)
tether_optimize(tether_codec tether_store)
