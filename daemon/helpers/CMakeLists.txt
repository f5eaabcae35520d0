# Small programs that the daemon runs under a keeper, as the owner of a group.
add_subdirectory(bind)
add_subdirectory(chore)
add_subdirectory(etcd)
add_subdirectory(probe)
add_subdirectory(profile)
add_subdirectory(sampler)
add_subdirectory(stacks)
add_subdirectory(watch)
