add_library(tether_core STATIC
            cause.cc changes.cc chores.cc core.cc deadlines.cc dependencies.cc failures.cc group.cc
            lock_table.cc locks.cc members.cc nodes.cc program.cc progress.cc queues.cc ranking.cc
            readiness.cc recovery.cc requests.cc resources.cc restarts.cc resubmission.cc
            sightings.cc stacks.cc state.cc stopping.cc task.cc tasks.cc timers.cc validate.cc
            verdict.cc watchdog.cc)
# Only for its pure functions, that format text.
target_link_libraries(tether_core PRIVATE tether_common)
