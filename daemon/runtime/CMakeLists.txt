find_package(Boost 1.74 REQUIRED)
find_package(spdlog REQUIRED)
find_path(TOMLPLUSPLUS_INCLUDE toml++/toml.h REQUIRED)

add_library(tether_runtime STATIC
            history.cc lifetime.cc ports.cc store_thread.cc stored_groups.cc supervisor.cc
            unknown_tasks.cc
            config/config.cc
            home/home_folder.cc home/home_watch.cc home/layout.cc
            keepers/cgroups.cc keepers/keeper_messages.cc keepers/keepers.cc
            keepers/key_queue.cc keepers/spawner_link.cc
            logs/attempt_pruner.cc logs/item_packer.cc logs/log_merge.cc logs/log_shares.cc
            logs/log_turns.cc
            loop/log.cc loop/loop.cc loop/process_watch.cc
            members/guard_table.cc members/member_watch.cc members/owners.cc
            members/rank_search.cc)
# spdlog and toml++ are used as headers: their shared libraries would bring a second C++
# runtime into tetherd, which has its own linked in.
target_include_directories(tether_runtime SYSTEM PRIVATE "${TOMLPLUSPLUS_INCLUDE}")
target_compile_definitions(tether_runtime PRIVATE SPDLOG_FMT_EXTERNAL)
target_link_libraries(tether_runtime
                      PUBLIC tether_driver tether_diagnosis tether_store tether_os tether_keeper_formats
                      PRIVATE Boost::headers Threads::Threads)
tether_optimize(tether_runtime)
