add_executable(tether-chore main.cc)
target_link_libraries(tether-chore PRIVATE tether_os tether_small_program)
install(TARGETS tether-chore)
