#include "daemon/helpers/profile/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <tuple>

#include "common/ranks.h"
#include "common/text.h"
#include "daemon/helpers/profile/waiting.h"

namespace tether::profile {
namespace {

using nlohmann::json;

constexpr std::size_t kMostPlaces = 10;
constexpr std::size_t kMostStacks = 4000;  // Of all ranks together.
constexpr std::size_t kMostFrameBytes = 3 << 20;

double rounded(double share) { return std::round(share * 10000) / 10000; }

json named(const Rank& rank) {
  const common::TaskAndRank name = common::split_rank_label(rank.name);
  json object{{"task", common::to_utf8(name.task)}};
  if (name.rank) object["rank"] = *name.rank;
  return object;
}

void sort_by_share(json& list) {
  std::stable_sort(list.begin(), list.end(),
                   [](const json& a, const json& b) { return a["share"] > b["share"]; });
}

// Numbers the distinct frames of a profile.
class FrameList {
 public:
  bool is_full() const { return bytes_ > kMostFrameBytes; }

  // Outermost first.
  json numbers_of(const std::vector<Frame>& frames) {
    json numbers = json::array();
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      const auto [entry, is_new] =
          numbers_.try_emplace({frame->function, frame->file, frame->line}, list.size());
      numbers.push_back(entry->second);
      if (!is_new) continue;
      list.push_back({{"function", common::to_utf8(frame->function)},
                      {"file", common::to_utf8(frame->file)},
                      {"line", frame->line}});
      bytes_ += list.back().dump().size();
    }
    return numbers;
  }

  json list = json::array();

 private:
  std::map<std::tuple<std::string, std::string, std::uint32_t>, std::size_t> numbers_;
  std::size_t bytes_ = 0;
};

json places_json(const Rank& rank, const StackTable& table) {
  json list = json::array();
  for (const bool waiting : {false, true}) {
    for (const auto& [summary, place] : places_of(rank, waiting, table)) {
      list.push_back({{"summary", common::to_utf8(summary)},
                      {"share", rounded(place.share)},
                      {"waiting", waiting}});
    }
  }
  sort_by_share(list);
  if (list.size() > kMostPlaces) list.erase(list.begin() + kMostPlaces, list.end());
  return list;
}

json stacks_json(const Rank& rank, std::size_t most, const StackTable& table, FrameList& frames) {
  using Key = std::pair<StackId, bool>;
  std::map<Key, double> ticks;
  double all = 0;
  for (const Sample& sample : rank.samples) {
    ticks[{sample.stack(), sample.is_shown_waiting}] += sample.ticks;
    all += sample.ticks;
  }
  std::vector<std::pair<Key, double>> commonest{ticks.begin(), ticks.end()};
  std::ranges::stable_sort(commonest, std::greater<>{}, &std::pair<Key, double>::second);
  json list = json::array();
  const auto add = [&](json numbers, double count, bool waiting) {
    list.push_back(
        {{"frames", std::move(numbers)}, {"share", rounded(count / all)}, {"waiting", waiting}});
  };
  std::map<bool, double> left_out;
  for (const auto& [key, count] : commonest) {
    if (key.first == kNoStack || list.size() >= most || frames.is_full()) {
      left_out[key.second] += count;
    } else {
      add(frames.numbers_of(table[key.first]), count, key.second);
    }
  }
  for (const auto& [waiting, count] : left_out) add(json::array(), count, waiting);
  sort_by_share(list);
  return list;
}

}  // namespace

std::string to_json(const std::vector<Rank>& ranks, const Verdict& verdict,
                    Clock::duration duration, const StackTable& table) {
  json profile{
      {"duration", fmt::format("{:.3f}s", std::chrono::duration<double>{duration}.count())}};
  FrameList frames;
  for (const Rank& rank : ranks) {
    const double waiting = rounded(share_of(rank, std::mem_fn(&Sample::is_waiting)));
    json object = named(rank);
    object.update({{"pid", rank.process.pid},
                   {"samples", rank.samples.size()},
                   {"working", rounded(1 - waiting)},
                   {"waiting", waiting},
                   {"starved", rounded(starved_share(rank))},
                   {"places", places_json(rank, table)},
                   {"stacks", stacks_json(rank, kMostStacks / ranks.size(), table, frames)}});
    if (const std::optional<Shares> shares = shares_by_stretch(rank)) {
      object["waitingByStretch"] = shares->waiting;
      object["ownWorkByStretch"] = shares->own_work;
    }
    profile["ranks"].push_back(std::move(object));
  }
  profile["frames"] = std::move(frames.list);
  if (const std::optional<Straggler>& slow = verdict.straggler) {
    profile["straggler"] = named(*slow->rank);
    profile["straggler"]["share"] = rounded(slow->share);
    profile["straggler"]["summary"] = common::to_utf8(slow->summary);
  }
  for (const std::string& note : verdict.notes) profile["notes"].push_back(common::to_utf8(note));
  if (verdict.comparison_notes > 0) profile["comparisonNotes"] = verdict.comparison_notes;
  return profile.dump();
}

}  // namespace tether::profile
