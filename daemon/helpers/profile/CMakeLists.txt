# The daemon uses this too, to compare the ranks of several nodes.
add_library(tether_profile_lead STATIC lead.cc)
target_link_libraries(tether_profile_lead PRIVATE tether_common)

# The pure parts.
add_library(tether_profile_report STATIC model.cc python_trace.cc report.cc straggler.cc waiting.cc)
target_link_libraries(tether_profile_report PUBLIC tether_profile_lead tether_stacks_report)

add_executable(tether-profile channels.cc main.cc python_recorder.cc record.cc sampler.cc
                              workers.cc)
target_link_libraries(tether-profile PRIVATE tether_profile_report tether_stacks_reader
                                             tether_small_program)
install(TARGETS tether-profile)
