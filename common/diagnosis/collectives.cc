#include "common/diagnosis/collectives.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace tether::diagnosis {
namespace {

using Places = std::vector<std::size_t>;

// Ranks that wait in the same operation.
struct Waiters {
  std::string process_group;
  std::int64_t work = -1;  // Old versions of PyTorch print no number.
  std::string operation;
  std::string size;
  Places ranks;
};

// These pass between two ranks only, and each pair counts its own.
bool is_between_two(const std::string& operation) {
  return operation == "SEND" || operation == "RECV" || operation == "COALESCED";
}

// In the other operations, the ranks may well bring tensors of different sizes.
bool needs_equal_sizes(const std::string& operation) {
  return operation == "ALLREDUCE" || operation == "BROADCAST" || operation == "REDUCE" ||
         operation == "_ALLGATHER_BASE" || operation == "_REDUCE_SCATTER_BASE";
}

std::string operation_of(const Waiters& waiters, bool with_size = false) {
  std::vector<std::string> details;
  if (waiters.work >= 0) details.push_back(fmt::format("work {}", waiters.work));
  if (!waiters.process_group.empty() && waiters.process_group != "0")
    details.push_back("process group " + waiters.process_group);
  if (with_size && !waiters.size.empty()) details.push_back("size " + waiters.size);
  const std::string name = waiters.operation.empty() ? "a collective" : waiters.operation;
  return details.empty() ? name : fmt::format("{} ({})", name, fmt::join(details, ", "));
}

class Comparer {
 public:
  explicit Comparer(std::span<const RankProgress> ranks) : ranks_(ranks) { sort_waiters(); }

  std::optional<Disagreement> compare() const {
    if (auto found = reported_missing()) return found;
    if (waiters_.empty()) return std::nullopt;
    for (const auto find : {&Comparer::behind, &Comparer::in_other_operation}) {
      for (const Waiters& most : waiters_) {
        if (!is_largest_of_its_group(most) || is_between_two(most.operation)) continue;
        if (auto found = (this->*find)(most)) return found;
      }
    }
    if (auto found = never_timed_out()) return found;
    return in_other_process_group();
  }

 private:
  void sort_waiters() {
    std::map<std::tuple<std::string, std::int64_t, std::string, std::string>, Places> sorted;
    std::map<std::int64_t, const Collective*> fullest;  // What is best known about each work.
    for (const RankProgress& rank : ranks_) {
      for (const Collective& each : rank.collectives) {
        if (each.work && !each.process_group.empty() && !each.operation.empty())
          fullest[*each.work] = &each;
      }
    }
    for (std::size_t place = 0; place < ranks_.size(); ++place) {
      for (Collective each : ranks_[place].collectives) {
        if (!each.work) continue;
        // A rank may be killed between the line with the operation and that with the process group.
        if (const auto known = fullest.find(*each.work); known != fullest.end()) {
          if (each.process_group.empty()) each.process_group = known->second->process_group;
          if (each.operation.empty())
            std::tie(each.operation, each.size) =
                std::tie(known->second->operation, known->second->size);
        }
        if (!needs_equal_sizes(each.operation)) each.size.clear();
        sorted[{each.process_group, *each.work, each.operation, each.size}].push_back(place);
        waiting_.insert(place);
      }
    }
    for (auto& [key, places] : sorted) {
      waiters_.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), std::get<3>(key),
                          std::move(places)});
    }
    std::ranges::stable_sort(waiters_, std::greater{},
                             [](const Waiters& each) { return each.ranks.size(); });
    // The comparisons below take time with the square of this.
    if (waiters_.size() > 64) waiters_.resize(64);
  }

  bool is_largest_of_its_group(const Waiters& waiters) const {
    return &*std::ranges::find(waiters_, waiters.process_group, &Waiters::process_group) ==
           &waiters;
  }

  std::string names(const Places& places) const {
    std::vector<std::string> all;
    for (const std::size_t place : places) all.push_back(ranks_[place].name);
    return some_names(all);
  }

  std::string where_they_waited(const Waiters& waiters, bool with_size = false) const {
    return fmt::format("{} waited in {}", names(waiters.ranks), operation_of(waiters, with_size));
  }

  Disagreement blame(Places culprits, std::string message,
                     std::vector<std::string> evidence) const {
    if (culprits.size() > 1)
      evidence.insert(evidence.begin(),
                      "the same goes for " + names({culprits.begin() + 1, culprits.end()}));
    return {std::move(culprits), std::move(message), std::move(evidence)};
  }

  const Collective* counters_of(std::size_t place, const std::string& process_group) const {
    for (const Collective& each : ranks_[place].collectives) {
      if (each.last_enqueued && (each.process_group == process_group || process_group.empty()))
        return &each;
    }
    return nullptr;
  }

  std::optional<Disagreement> reported_missing() const {
    for (const RankProgress& witness : ranks_) {
      for (const Collective& each : witness.collectives) {
        Places missing;
        for (std::size_t place = 0; !each.missing.empty() && place < ranks_.size(); ++place) {
          if (std::ranges::count(each.missing, ranks_[place].rank) > 0) missing.push_back(place);
        }
        if (missing.empty()) continue;
        return blame(missing, "did not come to a collective in which the others waited for it",
                     {fmt::format("{} names it as missing", witness.name)});
      }
    }
    return std::nullopt;
  }

  // A rank that is behind because it waits in another process group is only passing the delay on.
  std::optional<Disagreement> behind(const Waiters& most) const {
    Places late;
    std::size_t on_time = 0;
    for (std::size_t place = 0; place < ranks_.size(); ++place) {
      const Collective* counters = counters_of(place, most.process_group);
      if (counters == nullptr || waiting_.contains(place)) continue;
      if (*counters->last_enqueued < most.work) {
        late.push_back(place);
      } else {
        ++on_time;
      }
    }
    if (late.empty()) return std::nullopt;
    const Collective& first = *counters_of(late[0], most.process_group);
    const std::string last =
        *first.last_enqueued < 1
            ? "enqueued no work at all"
            : fmt::format("last enqueued work {}, and last completed work {}", *first.last_enqueued,
                          first.last_completed.value_or(-1));
    if (late.size() > 1 && are_few(most.ranks.size() + on_time, late.size())) {
      return blame(most.ranks,
                   fmt::format("called {}, which most ranks never did", operation_of(most)),
                   {fmt::format("{} {}", names(late), last)});
    }
    return blame(
        late, fmt::format("never enqueued {}, in which the others timed out", operation_of(most)),
        {"it " + last, where_they_waited(most)});
  }

  std::optional<Disagreement> in_other_operation(const Waiters& most) const {
    std::vector<const Waiters*> others;
    for (const Waiters& each : waiters_) {
      if (&each != &most && each.process_group == most.process_group &&
          !is_between_two(each.operation))
        others.push_back(&each);
    }
    if (others.empty()) return std::nullopt;
    const Waiters& next = *others[0];
    const bool with_size = next.work == most.work && next.operation == most.operation;
    if (next.ranks.size() < most.ranks.size()) return blame_others(most, others, with_size);
    return Disagreement{
        .message = fmt::format("the ranks disagree: {}, but {}", where_they_waited(most, with_size),
                               where_they_waited(next, with_size)),
        .evidence = {"neither side has more ranks, so the logs cannot tell which is wrong"}};
  }

  Disagreement blame_others(const Waiters& most, const std::vector<const Waiters*>& others,
                            bool with_size) const {
    std::vector<std::string> evidence{where_they_waited(most, with_size)};
    for (std::size_t i = 1; i < std::min<std::size_t>(others.size(), 3); ++i)
      evidence.push_back(where_they_waited(*others[i], with_size));
    return blame(others[0]->ranks,
                 fmt::format("was in {} while most ranks were in {}",
                             operation_of(*others[0], with_size), operation_of(most, with_size)),
                 std::move(evidence));
  }

  // A rank with unfinished work was waiting too, and its time was just not up yet.
  std::optional<Disagreement> never_timed_out() const {
    const auto is_unfinished = [](const Collective& each) {
      return each.last_enqueued > each.last_completed;
    };
    Places idle;
    for (std::size_t place = 0; place < ranks_.size(); ++place) {
      if (!waiting_.contains(place) &&
          std::ranges::none_of(ranks_[place].collectives, is_unfinished))
        idle.push_back(place);
    }
    if (!are_few(idle.size(), ranks_.size() - idle.size())) return std::nullopt;
    const Waiters& most = waiters_[0];
    Disagreement found = blame(
        idle, fmt::format("did not join {}, in which the others timed out", operation_of(most)),
        {where_they_waited(most),
         "it reported no timeout of its own, so it was busy or stuck elsewhere"});
    found.is_from_silence = true;
    return found;
  }

  std::optional<Disagreement> in_other_process_group() const {
    const Waiters& most = waiters_[0];
    if (waiters_.size() != 2 || is_between_two(most.operation) || most.ranks.size() < 2)
      return std::nullopt;
    const Places& rest = waiters_[1].ranks;
    const bool is_apart = waiting_.size() == most.ranks.size() + rest.size();
    if (!is_apart || !are_few(rest.size(), most.ranks.size())) return std::nullopt;
    return blame_others(most, {&waiters_[1]}, false);
  }

  std::span<const RankProgress> ranks_;
  std::vector<Waiters> waiters_;  // The most numerous first.
  std::set<std::size_t> waiting_;
};

}  // namespace

std::optional<Disagreement> compare_collectives(std::span<const RankProgress> ranks) {
  return Comparer{ranks}.compare();
}

std::string some_names(const std::vector<std::string>& names) {
  constexpr std::size_t kMostNamed = 4;
  if (names.size() <= kMostNamed) return fmt::to_string(fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(std::span{names}.first(kMostNamed), ", "),
                     names.size() - kMostNamed);
}

}  // namespace tether::diagnosis
