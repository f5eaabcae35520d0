add_library(tether_core STATIC
            cause.cc changes.cc cleanup.cc core.cc group.cc program.cc progress.cc recovery.cc
            requests.cc state.cc stopping.cc tasks.cc timers.cc validate.cc)
# Only for its pure functions, that format text.
target_link_libraries(tether_core PRIVATE tether_common)
