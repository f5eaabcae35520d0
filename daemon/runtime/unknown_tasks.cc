#include "daemon/runtime/unknown_tasks.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "common/os/clock.h"
#include "common/os/process.h"
#include "common/text.h"
#include "daemon/keeper/formats/record.h"
#include "daemon/runtime/loop/log.h"

namespace tether::runtime {
namespace {

// Their own stop signal and grace were in the database.
constexpr auto kUnknownTaskGrace = std::chrono::seconds{5};
constexpr std::size_t kMostUnknownTasksNamed = 5;

std::string describe_attempt(const core::AttemptKey& key, const keeper::ProcessId& first) {
  const auto process = os::find_process(os::ProcessId{first.pid(), first.start_ticks()});
  return fmt::format("{} of group {} ({}pid {})",
                     key.role == core::Role::task ? fmt::format("task {}", key.index) : "a helper",
                     number(key.group), process ? common::printable(process->name) + ", " : "",
                     first.pid());
}

}  // namespace

std::vector<UnknownTask> find_unknown_tasks(const Supervisor& supervisor) {
  const Layout& layout = supervisor.layout();
  std::vector<UnknownTask> tasks;
  // Only running attempts have sockets, so this does not grow with the history.
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator{layout.sockets_root(), ignored}) {
    const std::optional<core::AttemptKey> key = Layout::attempt_at_socket(entry.path().filename());
    if (!key || core::is_hook(key->role) || supervisor.core().find(key->group) != nullptr) continue;
    if (key->role == core::Role::profile) continue;  // ProfileJobs stops these.
    const std::optional<keeper::Report> record = keeper::read_record(layout.record(*key));
    if (record && !record->gone() && record->boot_id() == os::boot_id()) {
      tasks.push_back({*key, describe_attempt(*key, record->first())});
    }
  }
  std::ranges::sort(tasks, {}, &UnknownTask::key);
  return tasks;
}

std::string describe(const std::vector<UnknownTask>& tasks) {
  std::string text = "stopping what still runs but is not in the database: ";
  const std::size_t named = std::min(tasks.size(), kMostUnknownTasksNamed);
  for (std::size_t i = 0; i < named; ++i) text += (i > 0 ? ", " : "") + tasks[i].description;
  if (named < tasks.size())
    text += fmt::format(", and {} more (see tetherd.log)", tasks.size() - named);
  return text;
}

void stop_unknown_tasks(Supervisor& supervisor, const std::vector<UnknownTask>& tasks,
                        const Hold& until_gone) {
  for (const UnknownTask& task : tasks) {
    log(LogLevel::warning,
        fmt::format("stopping {}, which is not in the database", task.description));
    supervisor.keepers().stop_unknown({.key = task.key, .kill_at = now().time + kUnknownTaskGrace},
                                      until_gone);
  }
}

}  // namespace tether::runtime
