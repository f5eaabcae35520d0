#include <fmt/format.h>
#include "client/cli/args/help.h"
#include "client/cli/commands/commands.h"
#include "client/cli/output/console.h"
#include "common/version.h"

namespace tether::cli {
namespace {

constexpr const char* kManualHead = R"(.SH NAME
tether \- run groups of processes that start together and end together
.SH SYNOPSIS
.B tether
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
A group is a set of tasks, and a task is one command and every process descended from it.
The first failure stops the group, its true cause is named, and no process is left behind.
The work is done by
.BR tetherd (8),
which is started when none runs.
.PP
A GROUP is an id or a name.
A TARGET is GROUP or GROUP/TASK.
.SH OPTIONS
)";

constexpr const char* kManualFoot = R"(.SH ENVIRONMENT
.TP
.B TETHER_ADDRESS
The daemon to use: unix:PATH or HOST:PORT.
.TP
.B TETHER_HOME
A folder for the state, logs and socket of a daemon of its own.
.TP
.BR TETHER_TLS_AUTHORITY ", " TETHER_TLS_CERTIFICATE ", " TETHER_TLS_KEY
PEM files, for a daemon on another host.
.SH SEE ALSO
.BR tetherd (8),
and the pages in /usr/share/doc/tether.
)";

std::string roff(const std::string& text) {
  std::string escaped = "\\&";
  for (const char c : text) {
    escaped += c == '\\'   ? "\\e"
               : c == '-'  ? "\\-"
               : c == '\'' ? "\\(aq"
               : c == '\n' ? "\n\\&"
                           : std::string(1, c);
  }
  return escaped + "\n";
}

std::string roff(const std::vector<Option>& options) {
  std::string text;
  for (const Option& option : options) {
    const std::string letter = option.letter != 0 ? std::string{'-', option.letter, ',', ' '} : "";
    text += ".TP\n.B " + roff(letter + option.usage()) + roff(option.help);
  }
  return text;
}

int manual(Invocation& /*invocation*/) {
  std::string text = fmt::format(".TH TETHER 1 \"\" \"tether {}\"\n{}{}.SH COMMANDS\n",
                                 common::version(), kManualHead, roff(global_options()));
  for (const Command& command : all_commands()) {
    if (command.hidden) continue;
    text += ".SS " + roff(synopsis(command)) + roff(command.summary + ".");
    if (!command.details.empty()) text += roff(command.details);
    text += roff(command.options);
    for (const Example& example : command.examples) {
      text += ".PP\n" + roff(example.purpose + ":") + ".RS\n" + roff(example.line) + ".RE\n";
    }
  }
  print(text + kManualFoot);
  return 0;
}

}  // namespace

Command manual_command() {
  return {
      .name = "manual", .summary = "Print the source of tether(1)", .hidden = true, .run = manual};
}

}  // namespace tether::cli
