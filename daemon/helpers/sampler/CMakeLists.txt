tether_prefer_static(re2_archive re2)

# The pure parts.
add_library(tether_sampler_rules STATIC loops.cc sight.cc)
target_link_libraries(tether_sampler_rules PUBLIC tether_stacks_report PRIVATE ${re2_archive})

add_executable(tether-sampler channels.cc counters.cc frames.cc main.cc rank.cc rounds.cc sockets.cc)
target_link_libraries(tether-sampler PRIVATE tether_sampler_rules tether_stacks_reader tether_codec
                                             tether_keeper_proto tether_small_program)
install(TARGETS tether-sampler)
