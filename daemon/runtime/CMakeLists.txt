find_package(Boost 1.74 REQUIRED)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET GLOBAL libsystemd)
find_package(spdlog REQUIRED)
find_path(TOMLPLUSPLUS_INCLUDE toml++/toml.h REQUIRED)

add_library(tether_runtime STATIC
            cgroups.cc config.cc gpus.cc guard_table.cc history.cc journal.cc keeper_messages.cc
            keepers.cc lifetime.cc log.cc log_merge.cc loop.cc member_watch.cc owners.cc ports.cc
            process_watch.cc spawner_link.cc supervisor.cc web_page.cc)
# spdlog and toml++ are used as headers: their shared libraries would bring a second C++
# runtime into tetherd, which has its own linked in.
target_include_directories(tether_runtime SYSTEM PRIVATE "${TOMLPLUSPLUS_INCLUDE}")
target_compile_definitions(tether_runtime PRIVATE SPDLOG_FMT_EXTERNAL)
target_link_libraries(tether_runtime
                      PUBLIC tether_core tether_diagnosis tether_store tether_os tether_keeper_formats
                      PRIVATE Boost::headers PkgConfig::SYSTEMD Threads::Threads)
# Beast is slow to compile, and nothing else needs it.
set_source_files_properties(web_page.cc PROPERTIES COMPILE_OPTIONS -O1)
