#include "daemon/core/rules/stack_comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "common/text.h"

namespace tether::core {
namespace {

constexpr std::size_t kMostSentences = 5;
constexpr std::size_t kMostInSentence = 4;
constexpr std::string_view kSummaryMark = "\tsighting ";

using Summaries = std::vector<const StackSummary*>;

// The task whose key no other has, if there is exactly one such among three or more.
Summaries only_unique(const Summaries& tasks, std::string Place::*key) {
  std::map<std::string_view, Summaries> alike;
  for (const StackSummary* one : tasks) alike[one->place.*key].push_back(one);
  Summaries alone;
  for (const auto& [ignored, same] : alike) {
    if (same.size() == 1) alone.push_back(same[0]);
  }
  return alone.size() == 1 && tasks.size() > 2 ? alone : Summaries{};
}

bool all_alike(const Summaries& tasks) {
  return std::ranges::all_of(
      tasks, [&](const StackSummary* one) { return one->place.key == tasks[0]->place.key; });
}

// Those that hold up the others.
Summaries odd_ones(const Summaries& tasks) {
  if (tasks.size() < 2) return {};
  Waiting fewest = Waiting::collective;
  Waiting most = Waiting::stopped;
  for (const StackSummary* one : tasks) {
    fewest = std::min(fewest, one->place.waiting);
    most = std::max(most, one->place.waiting);
  }
  if (fewest != most) {
    Summaries awaited;
    std::ranges::copy_if(tasks, std::back_inserter(awaited), [&](const StackSummary* one) {
      return fewest == Waiting::stopped ? one->place.waiting == fewest : one->place.waiting != most;
    });
    if (awaited.size() == 1) return awaited;
    // Many may wait in a way that we do not know, for one that hangs on a socket.
    const bool is_sure = most == Waiting::collective || fewest == Waiting::stopped;
    const Summaries alone = only_unique(is_sure ? awaited : tasks, &Place::key);
    return alone.empty() ? awaited : alone;
  }
  if (!all_alike(tasks)) return only_unique(tasks, &Place::key);
  // The work may be on another thread, or in a helper. But the threads that serve a collective
  // differ by rank, and so do tasks of which one has an extra thread.
  const bool are_comparable =
      most != Waiting::collective && std::ranges::all_of(tasks, [&](const StackSummary* one) {
        return one->place.threads != 0 && one->place.threads == tasks[0]->place.threads;
      });
  return are_comparable ? only_unique(tasks, &Place::full_key) : Summaries{};
}

// Replicas are compared with each other first: a database beside them is unlike them all.
Summaries find_odd(const std::vector<StackSummary>& tasks) {
  std::map<std::string, Summaries> families;
  Summaries everyone;
  for (const StackSummary& one : tasks) {
    if (!one.place.is_known) continue;
    everyone.push_back(&one);
    families[one.task.substr(0, one.task.rfind('.'))].push_back(&one);
  }
  Summaries odd;
  for (const auto& [name, family] : families)
    std::ranges::copy(odd_ones(family), std::back_inserter(odd));
  const bool are_together = std::ranges::any_of(families, [&](const auto& family) {
    return family.second.size() > 1 && family.second[0]->place.waiting == Waiting::collective;
  });
  // Replicas in a collective wait for each other, not for a task outside.
  return odd.empty() && families.size() > 1 && !are_together ? odd_ones(everyone) : odd;
}

std::string sentence(const std::vector<StackSummary>& summaries,
                     const std::vector<std::size_t>& tasks) {
  std::string text;
  const std::size_t named = tasks.size() > kMostInSentence ? kMostInSentence - 1 : tasks.size();
  for (std::size_t i = 0; i < named; ++i) text += (i > 0 ? ", " : "") + summaries[tasks[i]].task;
  if (named < tasks.size()) text += fmt::format(" and {} more", tasks.size() - named);
  text += (tasks.size() == 1 ? " is in " : " are in ") + summaries[tasks[0]].place.summary;
  return common::printable(common::shorten(text, 280));
}

}  // namespace

Comparison compare(const std::vector<StackSummary>& summaries) {
  const Summaries odd = find_odd(summaries);
  const std::set<const StackSummary*> odd_set{odd.begin(), odd.end()};

  Comparison comparison;
  std::vector<StackGroup>& groups = comparison.groups;
  std::map<std::pair<bool, std::string_view>, std::size_t> numbers;
  for (std::size_t i = 0; i < summaries.size(); ++i) {
    const bool is_odd = odd_set.contains(&summaries[i]);
    const auto [entry, is_new] =
        numbers.try_emplace({is_odd, summaries[i].place.key}, groups.size());
    if (is_new) groups.push_back({.odd = is_odd});
    groups[entry->second].members.push_back(i);
  }
  std::stable_partition(groups.begin(), groups.end(),
                        [](const StackGroup& group) { return group.odd; });

  if (odd.size() == 1) comparison.odd_task = odd[0]->task;
  if (summaries.size() == 1) comparison.odd_task = summaries[0].task;
  for (std::size_t i = 0; i < std::min(groups.size(), kMostSentences); ++i) {
    comparison.evidence.push_back(sentence(summaries, groups[i].members));
  }
  return comparison;
}

std::string to_line(const StackSummary& summary) {
  const Place& place = summary.place;
  const std::hash<std::string> hash;
  return fmt::format("{}{} {:d} {} {} {} {}\t{}", kSummaryMark, static_cast<int>(place.waiting),
                     place.is_known, hash(place.key), hash(place.full_key), place.threads,
                     summary.task, common::shorten(common::printable(place.summary), 250));
}

std::optional<StackSummary> summary_in(const std::string& line) {
  if (!line.starts_with(kSummaryMark)) return std::nullopt;
  StackSummary summary;
  Place& place = summary.place;
  std::istringstream fields{line.substr(kSummaryMark.size())};
  int waiting = 0;
  fields >> waiting >> place.is_known >> place.key >> place.full_key >> place.threads;
  std::getline(fields.ignore(), summary.task, '\t');
  std::getline(fields, place.summary);
  place.waiting = static_cast<Waiting>(waiting);
  return summary;
}

}  // namespace tether::core
