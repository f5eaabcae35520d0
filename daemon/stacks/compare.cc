#include "daemon/stacks/compare.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/text.h"
#include "daemon/stacks/place.h"

namespace tether::stacks {
namespace {

constexpr std::size_t kMostSentences = 5;
constexpr std::size_t kMostNames = 4;

struct Located {
  const Task* task;
  Place place;
};
using Crowd = std::vector<const Located*>;

// The one task that has no like, if all the others have.
Crowd loner(const Crowd& crowd, std::string Place::*key) {
  std::map<std::string_view, Crowd> alike;
  for (const Located* one : crowd) alike[one->place.*key].push_back(one);
  Crowd alone;
  for (const auto& [ignored, same] : alike) {
    if (same.size() == 1) alone.push_back(same[0]);
  }
  return alone.size() == 1 && crowd.size() > 2 ? alone : Crowd{};
}

bool all_alike(const Crowd& crowd) {
  return std::ranges::all_of(
      crowd, [&](const Located* one) { return one->place.key == crowd[0]->place.key; });
}

// Those that hold up the others.
Crowd odd_ones(const Crowd& crowd) {
  if (crowd.size() < 2) return {};
  Waiting least = Waiting::collective;
  Waiting most = Waiting::stopped;
  for (const Located* one : crowd) {
    least = std::min(least, one->place.waiting);
    most = std::max(most, one->place.waiting);
  }
  if (least != most) {
    Crowd awaited;
    std::ranges::copy_if(crowd, std::back_inserter(awaited), [&](const Located* one) {
      return least == Waiting::stopped ? one->place.waiting == least : one->place.waiting != most;
    });
    if (awaited.size() == 1) return awaited;
    // Many may wait in a way that we do not know, for one that hangs on a socket.
    const bool is_sure = most == Waiting::collective || least == Waiting::stopped;
    const Crowd alone = loner(is_sure ? awaited : crowd, &Place::key);
    return alone.empty() ? awaited : alone;
  }
  if (!all_alike(crowd)) return loner(crowd, &Place::key);
  // The work may be on another thread, or in a helper. But the threads that serve a collective
  // differ by rank, and so do tasks of which one has an extra thread.
  const bool are_comparable =
      most != Waiting::collective && std::ranges::all_of(crowd, [&](const Located* one) {
        return one->place.threads != 0 && one->place.threads == crowd[0]->place.threads;
      });
  return are_comparable ? loner(crowd, &Place::full_key) : Crowd{};
}

// Replicas are compared with each other first: a database beside them is unlike them all.
Crowd find_odd(const std::vector<Located>& tasks) {
  std::map<std::string, Crowd> families;
  Crowd everyone;
  for (const Located& one : tasks) {
    if (!one.place.is_known) continue;
    everyone.push_back(&one);
    families[one.task->name.substr(0, one.task->name.rfind('.'))].push_back(&one);
  }
  Crowd odd;
  for (const auto& [name, family] : families)
    std::ranges::copy(odd_ones(family), std::back_inserter(odd));
  const bool are_together = std::ranges::any_of(families, [&](const auto& family) {
    return family.second.size() > 1 && family.second[0]->place.waiting == Waiting::collective;
  });
  // Replicas in a collective wait for each other, not for a task outside.
  return odd.empty() && families.size() > 1 && !are_together ? odd_ones(everyone) : odd;
}

std::string sentence(const StackGroup& group) {
  std::string text;
  const std::size_t named = group.tasks.size() > kMostNames ? kMostNames - 1 : group.tasks.size();
  for (std::size_t i = 0; i < named; ++i) text += (i > 0 ? ", " : "") + group.tasks[i]->name;
  if (named < group.tasks.size())
    text += " and " + std::to_string(group.tasks.size() - named) + " more";
  return common::printable(common::shorten(
      text + (group.tasks.size() == 1 ? " is in " : " are in ") + group.summary, 280));
}

}  // namespace

Comparison compare(const std::vector<Task>& tasks) {
  std::vector<Located> located;
  located.reserve(tasks.size());
  for (const Task& task : tasks) located.push_back({&task, place_of(task)});
  const Crowd odd = find_odd(located);
  const std::set<const Located*> odd_set{odd.begin(), odd.end()};

  Comparison comparison;
  std::map<std::pair<bool, std::string_view>, std::size_t> numbers;
  for (const Located& one : located) {
    const bool is_odd = odd_set.contains(&one);
    const auto [entry, is_new] =
        numbers.try_emplace({is_odd, one.place.key}, comparison.groups.size());
    if (is_new) comparison.groups.push_back({.summary = one.place.summary, .odd = is_odd});
    comparison.groups[entry->second].tasks.push_back(one.task);
  }
  std::stable_partition(comparison.groups.begin(), comparison.groups.end(),
                        [](const StackGroup& group) { return group.odd; });

  if (odd.size() == 1) comparison.odd_task = odd[0]->task->name;
  if (tasks.size() == 1) comparison.odd_task = tasks[0].name;
  for (std::size_t i = 0; i < std::min(comparison.groups.size(), kMostSentences); ++i) {
    comparison.evidence.push_back(sentence(comparison.groups[i]));
  }
  return comparison;
}

}  // namespace tether::stacks
