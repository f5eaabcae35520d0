find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(CURSES REQUIRED ncursesw)

add_library(tether_cli STATIC
            args/arguments.cc args/command.cc args/help.cc args/parse.cc
            batch/command_warnings.cc batch/dry_run.cc batch/feeder.cc
            commands/commands.cc commands/tell_end.cc commands/this_task.cc commands/write_report.cc
            commands/control/interrupt.cc commands/control/pause.cc commands/control/restart.cc
            commands/control/resume.cc commands/control/rm.cc commands/control/signal.cc
            commands/control/outcomes.cc commands/control/resubmitted.cc commands/control/wait.cc
            commands/control/queue_tally.cc commands/control/wait_progress.cc
            commands/sharing/known_queue.cc
            commands/in_task/beat.cc commands/in_task/fail.cc commands/in_task/ready.cc
            commands/in_task/resource.cc
            commands/inspect/events.cc commands/inspect/logs.cc commands/inspect/stacks.cc
            commands/inspect/pids.cc commands/inspect/profile.cc
            commands/inspect/status.cc commands/inspect/top.cc commands/inspect/why.cc
            commands/setup/completion.cc commands/setup/daemon.cc commands/setup/doctor.cc
            commands/setup/manual.cc
            commands/sharing/lock.cc commands/sharing/locks.cc commands/sharing/queue.cc
            commands/start/add.cc commands/start/check.cc commands/start/run.cc
            commands/start/submit.cc commands/start/torchrun.cc
            commands/control/scale.cc commands/control/wait_ready.cc commands/start/apply.cc
            output/plan_text.cc spec/changed_files.cc
            foreground/foreground.cc foreground/locked_command.cc foreground/progress_line.cc
            foreground/output_choice.cc foreground/relay.cc foreground/requeue.cc
            commands/control/attach.cc commands/inspect/merged_logs.cc commands/start/exec.cc
            foreground/attachment.cc foreground/input_choice.cc foreground/own_signals.cc
            output/prompt_line.cc spec/descriptors.cc
            screen/control_key.cc screen/escapes.cc screen/screen_modes.cc
            foreground/output_form.cc
            shape/alarm.cc shape/code_filter.cc shape/stream_merger.cc shape/text_style.cc
            output/batch_summary.cc output/console.cc output/describe.cc output/json.cc
            output/last_lines.cc output/line_shaper.cc output/log_report.cc
            output/profile_page.cc output/profile_text.cc
            output/stack_text.cc output/table.cc
            output/terminal.cc output/timeline.cc
            spec/job_key.cc spec/rendezvous.cc spec/resolve.cc spec/slurm_step.cc spec/spec_text.cc
            top/overview.cc top/screen.cc
            torchrun/command_line.cc torchrun/log_files.cc torchrun/meeting.cc torchrun/translate.cc)
# It defines macros with everyday names.
set_source_files_properties(top/screen.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(tether_cli PUBLIC tether_client tether_common tether_files
                      PRIVATE tether_diagnosis tether_os CLI11::CLI11 nlohmann_json::nlohmann_json)
# By their names, so that a static program gets the archives.
target_link_libraries(tether_cli PRIVATE ${CURSES_LDFLAGS})
target_compile_options(tether_cli PRIVATE ${CURSES_CFLAGS})

add_executable(tether main.cc)
target_link_libraries(tether PRIVATE tether_cli tether_grpc_headers tether_grpc_static)

if("tether" IN_LIST tether_static_programs AND GRPC_grpc++_VERSION MATCHES "^1\\.51\\.")
  target_sources(tether PRIVATE quick_start.cc)
  target_link_options(tether PRIVATE
      LINKER:--wrap=_ZN6google8protobuf8internal20AddDescriptorsRunnerC1EPKNS1_15DescriptorTableE)
endif()

# It has no rights but its caller's, and 20,000 relocations would slow every command.
if(NOT TETHER_PIE)
  set_target_properties(tether PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_link_options(tether PRIVATE -no-pie)
endif()
install(TARGETS tether)

# The man page and the shells' scripts, which the program writes itself.
function(tether_install_output file folder)
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${file}")
  add_custom_command(TARGET tether POST_BUILD COMMAND tether ${ARGN} > "${output}")
  install(FILES "${output}" DESTINATION "${CMAKE_INSTALL_DATADIR}/${folder}")
endfunction()

tether_install_output(tether.1 man/man1 manual)
tether_install_output(tether bash-completion/completions completion bash)
tether_install_output(_tether zsh/vendor-completions completion zsh)
tether_install_output(tether.fish fish/vendor_completions.d completion fish)
