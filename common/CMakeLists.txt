# The few conventions that the daemon and its clients must agree on. Needs only the C library.
add_library(tether_common STATIC fd.cc home.cc shell.cc signals.cc text.cc units.cc version.cc)
target_compile_definitions(tether_common PRIVATE TETHER_VERSION="${PROJECT_VERSION}")

add_subdirectory(os)
