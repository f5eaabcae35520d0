#include <fmt/format.h>
#include "client/cli/commands/commands.h"
#include "client/cli/output/console.h"
#include "client/cli/output/json.h"
#include "client/cli/output/table.h"
#include "common/units.h"

namespace tether::cli {
namespace {

std::string place(const LockStatus& lock) {
  if (!lock.group) return "-";
  return fmt::format("{}{}{}", *lock.group, lock.member.task.empty() ? "" : "/", lock.member.task);
}

std::string locks_table(const std::vector<LockStatus>& locks) {
  const Time now = std::chrono::system_clock::now();
  Table table;
  table.add({"LOCK", "MODE", "STATE", "FOR", "FENCE", "PID", "GROUP", "WHO"});
  for (const LockStatus& lock : locks) {
    table.add({lock.name, std::string{to_string(lock.mode)}, lock.fence ? "held" : "waiting",
               common::format_duration(std::max<Duration>(now - lock.since, {})),
               lock.fence ? std::to_string(*lock.fence) : "-", std::to_string(lock.member.pid),
               place(lock), lock.member.name});
  }
  return table.render(stdout_width());
}

int locks(Invocation& invocation) {
  const std::vector<LockStatus> all = invocation.client().locks();
  print(invocation.json() ? locks_json(all) : locks_table(all));
  return 0;
}

}  // namespace

Command locks_command() {
  return {.name = "locks",
          .summary = "List who holds locks, and who waits for them",
          .details = "Shows your own locks and those under `shared`, in the order of asking.",
          .examples = {{"tether locks", "See what a waiter is waiting for"}},
          .run = locks};
}

}  // namespace tether::cli
