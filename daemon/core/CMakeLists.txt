file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(tether_core STATIC ${sources})
# Only for its pure functions, that format text.
target_link_libraries(tether_core PRIVATE tether_collectives tether_common)
tether_optimize(tether_core)
