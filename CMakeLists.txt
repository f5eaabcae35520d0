cmake_minimum_required(VERSION 3.25)
project(tether VERSION 0.1.0 LANGUAGES C CXX)

option(TETHER_WERROR "Treat warnings as errors" OFF)
option(TETHER_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(TETHER_TESTS "Build the tests and benchmarks" OFF)
option(TETHER_STATIC "Link all libraries in, so that the programs run on any Linux" OFF)
option(TETHER_PIE "Link tether and tether-keeper as a distribution does, which slows their start" OFF)

set(tether_programs tether tetherd tether-keeper tether-bind tether-chore tether-etcd
                    tether-probe tether-profile tether-sampler tether-stacks tether-watch)

include(GNUInstallDirs)
include(cmake/Settings.cmake)
include(cmake/Grpc.cmake)

add_subdirectory(common)
add_subdirectory(proto)
add_subdirectory(daemon)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(deploy)
include(cmake/Install.cmake)

add_custom_target(programs DEPENDS ${tether_programs})

if(TETHER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
