find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(CURSES REQUIRED IMPORTED_TARGET GLOBAL ncursesw)

add_library(tether_cli STATIC
            arguments.cc batch_summary.cc command.cc console.cc describe.cc foreground.cc
            group_options.cc help.cc json.cc line_shaper.cc parse.cc progress_line.cc relay.cc rendezvous.cc
            spec_text.cc stack_text.cc stand_in.cc table.cc terminal.cc this_task.cc timeline.cc
            commands/add.cc commands/beat.cc commands/check.cc commands/completion.cc
            commands/daemon.cc commands/events.cc commands/fail.cc commands/interrupt.cc
            commands/lock.cc commands/locks.cc commands/logs.cc commands/manual.cc
            commands/pause.cc commands/queue.cc commands/ready.cc commands/resource.cc
            commands/restart.cc commands/resume.cc commands/rm.cc commands/run.cc
            commands/signal.cc commands/stacks.cc commands/status.cc commands/submit.cc
            commands/tell_end.cc commands/top.cc commands/wait.cc commands/why.cc
            commands/write_report.cc top/overview.cc top/screen.cc)
# It defines macros with everyday names.
set_source_files_properties(top/screen.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(tether_cli PUBLIC tether_client tether_common tether_files
                      PRIVATE tether_os CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::CURSES)

add_executable(tether main.cc)
target_link_libraries(tether PRIVATE tether_cli tether_grpc_headers tether_grpc_static)

# It has no rights but its caller's, and 20,000 relocations would slow every command.
set_target_properties(tether PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_link_options(tether PRIVATE -no-pie)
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
