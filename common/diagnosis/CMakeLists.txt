add_library(tether_diagnosis STATIC diagnoser.cc error_file.cc errors.cc lines.cc wording.cc)
# The shared RE2 would bring a second C++ runtime into tetherd, which has its own linked in.
tether_prefer_static(re2_archive re2)
target_link_libraries(tether_diagnosis PRIVATE tether_common ${re2_archive} Threads::Threads)
