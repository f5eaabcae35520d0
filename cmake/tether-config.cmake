# Read by find_package(tether). Gives the target tether::client.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(PkgConfig)

if(TARGET tether::client)
  return()
endif()

pkg_check_modules(TETHER_GRPC QUIET IMPORTED_TARGET grpc++ protobuf)
if(NOT TETHER_GRPC_FOUND)
  set(tether_FOUND FALSE)
  set(tether_NOT_FOUND_MESSAGE "pkg-config finds no grpc++ and protobuf, which tether links; \
on Debian, install libgrpc++-dev and libprotobuf-dev")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/tether-targets.cmake")
set_property(TARGET tether::internal_proto APPEND PROPERTY
             INTERFACE_LINK_LIBRARIES "$<LINK_ONLY:PkgConfig::TETHER_GRPC>")
