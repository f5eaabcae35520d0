find_path(TOMLPLUSPLUS_INCLUDE toml++/toml.h REQUIRED)

add_library(tether_files STATIC
            dependencies.cc env_file.cc env_tables.cc flag_value.cc group_file.cc item_source.cc
            items.cc log_files.cc options.cc procfile.cc readiness.cc source.cc start_time.cc
            toml_file.cc value.cc)
target_include_directories(tether_files PUBLIC "${PROJECT_SOURCE_DIR}/client/include")
target_include_directories(tether_files SYSTEM PRIVATE "${TOMLPLUSPLUS_INCLUDE}")
# The shared RE2 would bring a second C++ runtime into tether, which has its own linked in.
tether_prefer_static(re2_archive re2)
target_link_libraries(tether_files PRIVATE tether_common ${re2_archive} Threads::Threads)
