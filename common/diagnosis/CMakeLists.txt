# The core uses this too, and has no regular expressions.
add_library(tether_collectives STATIC collectives.cc)

add_library(tether_diagnosis STATIC
            account.cc blame.cc counters.cc diagnoser.cc error_file.cc errors.cc excerpt.cc job.cc
            launchers.cc lines.cc prefixes.cc reading.cc wording.cc)
# The shared RE2 would bring a second C++ runtime into tetherd, which has its own linked in.
tether_prefer_static(re2_archive re2)
target_link_libraries(tether_diagnosis PRIVATE tether_collectives tether_common ${re2_archive}
                                               Threads::Threads)
tether_optimize(tether_diagnosis)
