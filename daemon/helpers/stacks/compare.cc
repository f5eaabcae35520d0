#include "daemon/helpers/stacks/compare.h"

#include "daemon/helpers/stacks/place.h"

namespace tether::stacks {

Comparison compare(const std::vector<Task>& tasks) {
  Comparison comparison;
  for (const Task& task : tasks) comparison.summaries.push_back({task.name, place_of(task)});
  core::Comparison found = core::compare(comparison.summaries);
  for (const core::StackGroup& alike : found.groups) {
    StackGroup& group = comparison.groups.emplace_back();
    for (const std::size_t member : alike.members) group.tasks.push_back(&tasks[member]);
    group.summary = comparison.summaries[alike.members[0]].place.summary;
    group.odd = alike.odd;
  }
  comparison.odd_task = std::move(found.odd_task);
  comparison.evidence = std::move(found.evidence);
  return comparison;
}

}  // namespace tether::stacks
