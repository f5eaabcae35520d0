# For programs that are started or forked often: each shared library makes both slower.
add_library(tether_small_program INTERFACE)
target_link_options(tether_small_program INTERFACE LINKER:-z,now)
if(NOT TETHER_SANITIZE)
  target_link_options(tether_small_program INTERFACE -static-libstdc++ -static-libgcc)
endif()

add_subdirectory(core)
add_subdirectory(diagnosis)
add_subdirectory(store)
add_subdirectory(keeper)
add_subdirectory(helpers)
add_subdirectory(runtime)
add_subdirectory(cluster)
