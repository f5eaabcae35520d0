#include "client/cli/command.h"

#include <unistd.h>

#include "client/cli/console.h"
#include "client/cli/help.h"
#include "client/cli/json.h"
#include "client/cli/parse.h"
#include "common/version.h"
#include "tether/error.h"

namespace tether::cli {
namespace {

int exit_code_for(const Error& error) {
  return error.code() == ErrorCode::invalid_argument ? kExitUsage : kExitFailed;
}

int answer_without_command(const Selection& selection) {
  if (selection.version) {
    print(std::string{"tether "} + common::version() + "\n");
  } else if (selection.help) {
    print(overview(selection.family));
  } else {
    write_fully(STDERR_FILENO, overview(selection.family));
    return kExitUsage;
  }
  return 0;
}

}  // namespace

const Client& Invocation::client(ClientOptions wanted) {
  if (client_) return *client_;
  wanted.address = text("address").value_or("");
  // What write-report, which always waits, says on stderr is taken for the reason that it failed.
  if (!has("quiet") && wanted.patience != Patience::always) {
    wanted.on_waiting = [](const std::string& problem) { say(problem + "; waiting for one"); };
  }
  return client_.emplace(std::move(wanted));
}

int Invocation::for_each_operand(const std::function<void(const std::string&)>& act) const {
  int exit_code = 0;
  for (const std::string& operand : operands) {
    try {
      act(operand);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::unavailable) throw;
      say(error.what());
      if (exit_code == 0) exit_code = exit_code_for(error);
    }
  }
  return exit_code;
}

void Invocation::confirm(const Group& group) const {
  if (json()) print(id_json(group.id()));
}

const std::vector<Command>& all_commands() {
  static const std::vector<Command> commands{run_command(),           submit_command(),
                                             add_command(),           status_command(),
                                             top_command(),           wait_command(),
                                             interrupt_command(),     logs_command(),
                                             why_command(),           stacks_command(),
                                             events_command(),        signal_command(),
                                             pause_command(),         resume_command(),
                                             restart_command(),       rm_command(),
                                             beat_command(),          ready_command(),
                                             fail_command(),          resource_add_command(),
                                             resource_list_command(), resource_release_command(),
                                             lock_command(),          locks_command(),
                                             check_command(),         queue_set_command(),
                                             queue_list_command(),    queue_pause_command(),
                                             queue_resume_command(),  daemon_start_command(),
                                             daemon_stop_command(),   daemon_status_command(),
                                             completion_command(),    complete_command(),
                                             manual_command(),        tell_end_command(),
                                             write_report_command()};
  return commands;
}

const std::vector<Option>& global_options() {
  static const std::vector<Option> options{
      {"address", 0, "ADDRESS", "Use the daemon at unix:PATH or HOST:PORT"},
      {"json", 0, "", "Print JSON"},
      {"help", 'h', "", "Show this help"}};
  return options;
}

// Leaves through _exit, with the client still in being: to take gRPC down would cost more than most
// commands do, and nothing is buffered.
void execute(const std::vector<std::string>& words) {
  const Command* command = nullptr;
  std::optional<Invocation> invocation;
  int exit_code = kExitFailed;
  try {
    const Selection selection = select_command(words);
    command = selection.command;
    if (command == nullptr) ::_exit(answer_without_command(selection));
    invocation.emplace(parse_arguments(*command, selection.words));
    if (!invocation->has("help")) ::_exit(command->run(*invocation));
    print(help(*command));
    ::_exit(0);
  } catch (const UsageError& error) {
    say(error.what());
    write_fully(STDERR_FILENO,
                "See `tether " + (command ? command->name + " " : "") + "--help`.\n");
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
