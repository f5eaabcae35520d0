# For programs that are started or forked often: each shared library makes both slower.
add_library(tether_small_program INTERFACE)
target_link_options(tether_small_program INTERFACE LINKER:-z,now)
target_link_libraries(tether_small_program INTERFACE tether_static_runtime)

add_subdirectory(core)
add_subdirectory(driver)
add_subdirectory(store)
add_subdirectory(keeper)
add_subdirectory(helpers)
add_subdirectory(runtime)
add_subdirectory(cluster)
