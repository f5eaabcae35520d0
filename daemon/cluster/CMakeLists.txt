tether_add_proto(tether_etcd_proto ROOT "${PROJECT_SOURCE_DIR}" SERVICES daemon/cluster/etcd.proto)

pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET GLOBAL libcrypto)
add_library(tether_job_certificate STATIC job_certificate.cc)
target_link_libraries(tether_job_certificate PRIVATE PkgConfig::CRYPTO)

add_library(tether_cluster STATIC address.cc cluster.cc departure.cc etcd.cc presence.cc
                                  questions.cc session.cc)
target_link_libraries(tether_cluster PUBLIC tether_runtime PRIVATE tether_etcd_proto tether_job_certificate)
