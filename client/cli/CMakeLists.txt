find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(tether_cli STATIC
            stack_text.cc timeline.cc commands/stacks.cc commands/why.cc
            arguments.cc command.cc console.cc describe.cc foreground.cc group_options.cc help.cc
            json.cc line_shaper.cc parse.cc table.cc terminal.cc
            commands/add.cc commands/daemon.cc commands/events.cc commands/interrupt.cc
            commands/logs.cc commands/pause.cc commands/resume.cc commands/rm.cc commands/run.cc
            commands/signal.cc commands/status.cc commands/submit.cc commands/wait.cc
            commands/write_report.cc
            batch_summary.cc progress_line.cc relay.cc spec_text.cc
            commands/check.cc commands/queue.cc commands/restart.cc)
target_link_libraries(tether_cli PUBLIC tether_client tether_common tether_files
                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
            commands/write_report.cc)
target_sources(tether_cli PRIVATE
               stand_in.cc this_task.cc commands/beat.cc commands/fail.cc commands/lock.cc
               commands/locks.cc commands/ready.cc commands/resource.cc)
target_link_libraries(tether_cli PUBLIC tether_client tether_common
                      PRIVATE tether_os CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(tether main.cc)
target_link_libraries(tether PRIVATE tether_cli tether_grpc_headers tether_grpc_static)

install(TARGETS tether)
