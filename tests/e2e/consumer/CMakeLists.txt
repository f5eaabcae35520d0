# A user's project. test_install.py copies it out of the checkout and builds it there.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

find_package(tether 0.1 REQUIRED)

add_executable(consumer consumer.cc)
target_compile_options(consumer PRIVATE -Wall -Wextra -Werror)
target_link_libraries(consumer PRIVATE tether::client)
