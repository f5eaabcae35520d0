add_executable(tether-etcd main.cc)
target_link_libraries(tether-etcd PRIVATE tether_common tether_job_certificate tether_small_program)
install(TARGETS tether-etcd)

# conda's toolchain keeps its etcd in a folder that is in nobody's PATH.
find_program(TETHER_ETCD etcd)
if(TETHER_ETCD AND NOT TETHER_STATIC)
  target_compile_definitions(tether-etcd PRIVATE TETHER_ETCD="${TETHER_ETCD}")
endif()
