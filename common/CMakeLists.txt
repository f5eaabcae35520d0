# The few conventions that the daemon and its clients must agree on. Needs only the C library.
add_library(tether_common STATIC fd.cc home.cc shell.cc signals.cc text.cc units.cc version.cc)
set_source_files_properties(version.cc PROPERTIES
                            COMPILE_DEFINITIONS TETHER_VERSION="${PROJECT_VERSION}")
