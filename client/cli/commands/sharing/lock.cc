#include <fmt/format.h>
#include <unistd.h>

#include "client/cli/commands/commands.h"
#include "client/cli/foreground/locked_command.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "common/shell.h"
#include "common/text.h"
#include "common/units.h"
#include "tether/member.h"

namespace tether::cli {
namespace {

constexpr std::size_t kLongestHolderName = 120;

int lock(Invocation& invocation) {
  const std::string& name = invocation.operands[0];
  const LockMode mode = invocation.has("read") ? LockMode::read : LockMode::write;
  const std::optional<Duration> timeout = invocation.duration("timeout");

  LockedCommand command{invocation.program};
  Member member = Member::without_group(
      invocation.client(),
      {.name = common::shorten(common::printable(common::command_line(invocation.program)),
                               kLongestHolderName),
       .stand_in_pid = command.pid()});
  const std::optional<Lock> held =
      timeout ? member.try_lock(name, mode, *timeout) : member.lock(name, mode);
  if (!held) {
    say(fmt::format("the lock on {} is not free after {}; `tether locks` shows who has it",
                    common::in_quotes(name), common::format_duration(*timeout)));
    return kExitTimeout;
  }
  if (invocation.json()) print(grant_json(name, mode, held->fence()), OutputStream::err);

  const std::optional<int> status = command.run(held->fence(), member.stop_token());
  const std::optional<Cause> lost = member.cause();
  member.leave();
  if (status) return LockedCommand::pass_on(*status);
  say((lost ? "the lock is lost: " + lost->message : "the process that watched CMD was killed") +
      "; CMD has been killed");
  return kExitOwnFailure;
}

}  // namespace

Command lock_command() {
  return {
      .name = "lock",
      .summary = "Run a command while holding a lock",
      .details =
          "A lock on `model` covers `model/layer3`. It is held until CMD and all its descendants\n"
          "are gone; if `tether lock` is killed, so are they. CMD gets a number that rises with\n"
          "every grant in TETHER_FENCE.\n\n"
          "Exits with CMD's code, or 128+N for signal N; 124 on a timeout; 125 if tether fails;\n"
          "126 or 127 if CMD cannot be run.",
      .operands = {"NAME", 1, 1},
      .takes_program = true,
      .passes_exit_code = true,
      .options = {{"read", 0, "", "Share the lock with other readers"},
                  {"timeout", 0, "D", "Exit with 124 if it is not free by then; 0: do not wait"}},
      .examples = {{"tether lock datasets/imagenet -- ./download.sh", "Let one at a time write"},
                   {"tether lock --read --timeout 5m datasets -- ./index.sh",
                    "Read, once no writer is anywhere below `datasets`"}},
      .run = lock};
}

}  // namespace tether::cli
