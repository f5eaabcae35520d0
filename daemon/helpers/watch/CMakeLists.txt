add_library(tether_watch_patterns STATIC patterns.cc)

add_executable(tether-watch main.cc scan.cc)
target_link_libraries(tether-watch PRIVATE tether_watch_patterns tether_os tether_small_program)
install(TARGETS tether-watch)
