#include "client/cli/commands/commands.h"

#include <fmt/format.h>

#include <unistd.h>

#include <array>

#include "client/cli/args/help.h"
#include "client/cli/args/parse.h"
#include "client/cli/output/console.h"
#include "common/version.h"

namespace tether::cli {
namespace {

constexpr std::array kCommands{run_command,
                               submit_command,
                               torchrun_command,
                               add_command,
                               apply_command,
                               scale_command,
                               status_command,
                               top_command,
                               wait_command,
                               interrupt_command,
                               stop_command,
                               attach_command,
                               exec_command,
                               logs_command,
                               why_command,
                               stacks_command,
                               profile_command,
                               events_command,
                               signal_command,
                               pause_command,
                               resume_command,
                               restart_command,
                               rm_command,
                               beat_command,
                               ready_command,
                               fail_command,
                               resource_add_command,
                               resource_list_command,
                               resource_release_command,
                               lock_command,
                               locks_command,
                               check_command,
                               queue_set_command,
                               queue_list_command,
                               queue_pause_command,
                               queue_resume_command,
                               queue_rm_command,
                               daemon_start_command,
                               daemon_stop_command,
                               daemon_status_command,
                               doctor_command,
                               completion_command,
                               complete_command,
                               manual_command,
                               tell_end_command,
                               torchrun_rank_command,
                               write_report_command};

// To describe them all would be a tenth of the time of a short command.
std::vector<Command> commands_up_to(const std::string& name) {
  std::vector<Command> commands;
  for (const auto describe : kCommands) {
    if (commands.emplace_back(describe()).name == name) break;
  }
  return commands;
}

int answer_without_command(const Selection& selection) {
  if (selection.version) {
    print(fmt::format("tether {}\n", common::version()));
  } else if (selection.help) {
    print(overview(all_commands(), selection.family));
  } else {
    write_fully(STDERR_FILENO, overview(all_commands(), selection.family));
    return kExitUsage;
  }
  return 0;
}

}  // namespace

const std::vector<Command>& all_commands() {
  static const std::vector<Command> commands = commands_up_to("");
  return commands;
}

// Exits through _exit without destroying the client, because shutting gRPC down takes longer than
// most commands do. No output is buffered, so none is lost.
void execute(const std::vector<std::string>& words) {
  const std::vector<Command> commands = commands_up_to(words.empty() ? "" : words[0]);
  const Command* command = nullptr;
  std::optional<Invocation> invocation;
  int exit_code = kExitFailed;
  try {
    const Selection selection = select_command(commands, words);
    command = selection.command;
    if (command == nullptr) ::_exit(answer_without_command(selection));
    invocation.emplace(parse_arguments(*command, selection.words));
    if (!invocation->has("help")) ::_exit(command->run(*invocation));
    print(help(*command));
    ::_exit(0);
  } catch (const UsageError& error) {
    say(error.what());
    write_fully(STDERR_FILENO,
                fmt::format("See `tether {}--help`.\n", command ? command->name + " " : ""));
    exit_code = kExitUsage;
  } catch (const Error& error) {
    say(error.what());
    exit_code = exit_code_for(error);
  } catch (const std::exception& error) {
    say(error.what());
  }
  ::_exit(command != nullptr && command->passes_exit_code ? kExitOwnFailure : exit_code);
}

}  // namespace tether::cli
