find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(tether_cli STATIC
            arguments.cc batch_summary.cc command.cc console.cc describe.cc foreground.cc
            group_options.cc help.cc json.cc line_shaper.cc parse.cc progress_line.cc relay.cc
            spec_text.cc stack_text.cc stand_in.cc table.cc terminal.cc this_task.cc timeline.cc
            commands/add.cc commands/beat.cc commands/check.cc commands/daemon.cc
            commands/events.cc commands/fail.cc commands/interrupt.cc commands/lock.cc
            commands/locks.cc commands/logs.cc commands/pause.cc commands/queue.cc
            commands/ready.cc commands/resource.cc commands/restart.cc commands/resume.cc
            commands/rm.cc commands/run.cc commands/signal.cc commands/stacks.cc commands/status.cc
            commands/submit.cc commands/wait.cc commands/why.cc commands/write_report.cc)
target_link_libraries(tether_cli PUBLIC tether_client tether_common tether_files
                      PRIVATE tether_os CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(tether main.cc)
target_link_libraries(tether PRIVATE tether_cli tether_grpc_headers tether_grpc_static)

install(TARGETS tether)
