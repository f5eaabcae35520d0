#include "daemon/core/rules/added_task.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "daemon/core/rules/templates.h"

namespace tether::core {
namespace {

// The entries of `env` that all submitted tasks have. That is where -e puts a variable.
std::set<std::string> shared_variables(const Group& group) {
  std::optional<std::set<std::string>> shared;
  for (const TaskSpec& spec : group.task_specs) {
    if (!spec.request_id.empty() || spec.is_extra || spec.is_removed()) continue;
    std::set<std::string> own{spec.env.begin(), spec.env.end()};
    // What a template stands for depends on the task.
    for (const std::string& entry : entries_named(spec.env, spec.templates)) own.erase(entry);
    if (shared)
      std::erase_if(own, [&](const std::string& entry) { return !shared->contains(entry); });
    shared = std::move(own);
  }
  return shared.value_or(std::set<std::string>{});
}

}  // namespace

bool runs_until_stopped(const Group& group) {
  // The tasks that a member adds to the group that it has opened are that group's own work.
  if (group.members->has_opener) return false;
  const bool has_jobs = group.schedule.has_jobs;
  if (!has_jobs && (group.schedule.services > 0 || group.schedule.has_empty_service)) return true;
  return std::ranges::any_of(group.watched_specs, [&](std::size_t index) {
    return !has_jobs || group.task_specs[index].kind == TaskKind::job;
  });
}

void inherit_variables(TaskSpec& added, const Group& group) {
  if (!added.surroundings) return;
  std::vector<std::string>& entries = added.surroundings->environment;
  const auto key_in = [](const std::string& entry) { return entry.substr(0, entry.find('=')); };
  std::set<std::string> keys;
  for (const std::string& entry : entries) keys.insert(key_in(entry));
  const auto offer = [&](const std::string& entry) {
    if (keys.insert(key_in(entry)).second) entries.push_back(entry);
  };
  std::ranges::for_each(shared_variables(group), offer);
  std::ranges::for_each(group.spec.surroundings.environment, offer);
}

}  // namespace tether::core
