// The list of all commands. Each is defined in a folder below this one.
#pragma once

#include <string>
#include <vector>

#include "client/cli/args/command.h"

namespace tether::cli {

// In the order in which help lists them.
const std::vector<Command>& all_commands();

// Does what the words after `tether` ask, reports any failure, and exits.
[[noreturn]] void execute(const std::vector<std::string>& words);

Command add_command();
Command apply_command();
Command attach_command();
Command beat_command();
Command check_command();
Command complete_command();
Command completion_command();
Command daemon_start_command();
Command daemon_status_command();
Command daemon_stop_command();
Command doctor_command();
Command events_command();
Command exec_command();
Command fail_command();
Command interrupt_command();
Command lock_command();
Command locks_command();
Command logs_command();
Command manual_command();
Command pause_command();
Command profile_command();
Command queue_list_command();
Command queue_pause_command();
Command queue_resume_command();
Command queue_rm_command();
Command queue_set_command();
Command restart_command();
Command ready_command();
Command resource_add_command();
Command resource_list_command();
Command resource_release_command();
Command resume_command();
Command rm_command();
Command run_command();
Command scale_command();
Command signal_command();
Command stacks_command();
Command status_command();
Command stop_command();
Command submit_command();
Command tell_end_command();
Command top_command();
Command torchrun_command();
Command torchrun_rank_command();
Command wait_command();
Command why_command();
Command write_report_command();

}  // namespace tether::cli
