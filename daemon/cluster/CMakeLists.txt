tether_add_proto(tether_etcd_proto ROOT "${PROJECT_SOURCE_DIR}" SERVICES daemon/cluster/etcd.proto)

add_library(tether_cluster STATIC address.cc cluster.cc etcd.cc presence.cc session.cc)
target_link_libraries(tether_cluster PUBLIC tether_runtime PRIVATE tether_etcd_proto)
