#include "daemon/core/stuck/explanation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "common/units.h"

namespace tether::core {
namespace {

constexpr std::size_t kMostRanksNamed = 4;
constexpr std::size_t kMostPlacesShown = 4;

using Ranks = std::vector<StillRanks>;

bool any_does(const Ranks& all, std::initializer_list<Activity> activities) {
  return std::ranges::any_of(all, [&](const StillRanks& some) {
    return std::ranges::count(activities, some.activity) > 0;
  });
}

std::string names_of(const StillRanks& some) {
  std::string names = fmt::to_string(fmt::join(some.names, ", "));
  if (some.count <= some.names.size()) return names;
  return fmt::format("{} and {} more", names, some.count - some.names.size());
}

// The likeliest culprits come first: a stopped rank, then those that wait for no other, then
// those outside a collective, and among equals the fewest.
void sort_by_blame(Ranks& all) {
  std::ranges::stable_sort(all, {}, [](const StillRanks& some) {
    return std::tuple{some.activity != Activity::stopped, some.activity == Activity::waits,
                      some.activity == Activity::serves, some.in_collective, some.count};
  });
}

// Where those from `first` on are. `whom` is what the ranks that wait do that for.
std::vector<std::string> places_from(const Ranks& all, std::size_t first, std::string_view whom) {
  std::vector<std::string> sentences;
  for (std::size_t i = first; i < std::min(all.size(), first + kMostPlacesShown); ++i) {
    const bool is_one = all[i].count == 1;
    const std::string verb = all[i].activity == Activity::waits
                                 ? fmt::format("{}{}", is_one ? "waits" : "wait", whom)
                                 : std::string{is_one ? "is" : "are"};
    sentences.push_back(fmt::format("{} {} in {}", names_of(all[i]), verb, all[i].summary));
  }
  return sentences;
}

// The first of `all` are to blame. If they are several, the first of them stands for the rest.
Explanation blame_first(Ranks all, std::string message, std::string_view whom) {
  Explanation found{.culprit = all[0].names.at(0), .message = std::move(message)};
  all[0].names.erase(all[0].names.begin());
  const bool is_alone = --all[0].count == 0;
  found.evidence = places_from(all, is_alone ? 1 : 0, is_alone ? whom : "");
  return found;
}

Explanation blame_for_no_progress(const Ranks& all, const std::string& how_long) {
  return blame_first(all, fmt::format("has not moved{}, in {}", how_long, all[0].summary),
                     " for it");
}

// Each rank waits for another.
Explanation explain_deadlock(const Ranks& all, const std::string& how_long) {
  if (all.size() == 1) {
    return {.message = fmt::format("the ranks have all waited for each other{}", how_long),
            .evidence = places_from(all, 0, "")};
  }
  const char* call = std::ranges::all_of(all, &StillRanks::in_collective) ? "collective" : "call";
  if (all[0].in_collective != all[1].in_collective) return blame_for_no_progress(all, how_long);
  if (all[0].count == all[1].count) {
    return {.message = fmt::format("the ranks have waited in different {}s{}", call, how_long),
            .evidence = places_from(all, 0, "")};
  }
  return blame_first(
      all,
      fmt::format("has waited in another {} than the rest{}: {}", call, how_long, all[0].summary),
      "");
}

// Ranks can also wait in ways that show no peer, such as for a lock or a file.
bool all_but_one_wait_alike(const Ranks& all) {
  return all.size() == 2 && all[0].count == 1 && all[1].count > 1 && all[0].place != all[1].place &&
         any_does({all[1]}, {Activity::polls, Activity::spins, Activity::blocked});
}

}  // namespace

void merge(const StillRanks& some, Ranks& all) {
  const auto same = std::ranges::find_if(all, [&](const StillRanks& other) {
    return other.place == some.place && other.activity == some.activity;
  });
  if (same == all.end()) return all.push_back(some);
  same->count += some.count;
  same->names.insert(same->names.end(), some.names.begin(), some.names.end());
  same->names.resize(std::min(same->names.size(), kMostRanksNamed));
}

std::optional<Explanation> explain(Ranks ranks, bool needs_no_waiter,
                                   std::optional<Duration> still_for) {
  if (ranks.empty()) return std::nullopt;
  sort_by_blame(ranks);
  const std::string how_long =
      still_for
          ? " for " + common::format_duration(std::chrono::floor<std::chrono::seconds>(*still_for))
          : "";
  const Activity first = ranks[0].activity;
  const bool is_alone = ranks.size() == 1 && ranks[0].count == 1;
  // Ranks that wait for one that waits for a client are a server with nothing to do.
  if (first == Activity::serves) return std::nullopt;
  if (first == Activity::waits && !is_alone) return explain_deadlock(ranks, how_long);
  if (any_does(ranks, {Activity::waits}) || all_but_one_wait_alike(ranks)) {
    return blame_for_no_progress(ranks, how_long);
  }
  if (!needs_no_waiter) return std::nullopt;
  if (is_alone) return blame_for_no_progress(ranks, how_long);
  if (any_does(ranks, {Activity::serves}) ||
      !any_does(ranks, {Activity::stopped, Activity::spins, Activity::blocked, Activity::asks})) {
    return std::nullopt;
  }
  return Explanation{.message = "no task has moved" + how_long,
                     .evidence = places_from(ranks, 0, "")};
}

}  // namespace tether::core
