find_package(SQLite3 REQUIRED)
find_path(MSGPACK_INCLUDE msgpack.hpp REQUIRED)

add_library(tether_store STATIC codec.cc reader.cc schema.cc sqlite.cc store.cc)
target_include_directories(tether_store SYSTEM PRIVATE "${MSGPACK_INCLUDE}")
target_compile_definitions(tether_store PRIVATE MSGPACK_NO_BOOST)
target_link_libraries(tether_store PUBLIC tether_core PRIVATE SQLite::SQLite3)
