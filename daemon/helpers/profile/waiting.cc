#include "daemon/helpers/profile/waiting.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>
#include <tuple>

#include "daemon/helpers/stacks/place.h"

namespace tether::profile {
namespace {

// A kind of wait is one that the job uses if some rank spends this much of its time in it.
constexpr double kTellingShare = 0.03;
// How much it counts, beside the share of its samples that waited, that a stack looks like a wait.
constexpr double kLooksLikeWait = 0.25;

// A job may have a barrier of its own making, which polls a file or shared memory.
bool is_named_as_wait(const Frame& frame) {
  static constexpr auto kWords = std::to_array<std::string_view>(
      {"barrier", "allreduce", "all_reduce", "allgather", "all_gather"});
  std::string name = frame.function.substr(0, frame.function.find('('));
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return frame.file.ends_with("/multiprocessing/synchronize.py") ||
         std::ranges::any_of(kWords,
                             [&](auto word) { return name.find(word) != std::string::npos; });
}

bool looks_like_wait(const std::vector<Frame>& python) {
  return stacks::is_in_collective(stacks::Thread{.state = 'S', .python = python});
}

// The least sure kind of wait that counts as one for other ranks.
Wait weakest_wait(const Family& family) {
  const auto is_used = [&](Wait least) {
    return std::ranges::any_of(family, [&](const Rank* rank) {
      return share_of(*rank, [&](const Sample& at) { return at.wait >= least; }) >= kTellingShare;
    });
  };
  if (is_used(Wait::collective)) return Wait::peer;
  return is_used(Wait::channel) ? Wait::channel : Wait::outside;
}

// A sample's Python stack was read some milliseconds from its native one, so near the start or end
// of a wait the two may disagree. Each total is right all the same. This gives the waiting ticks to
// the Python stacks that went with waits most often.
void spread_over_python_stacks(Rank& rank, const StackTable& table) {
  struct Stack {
    std::vector<Sample*> samples;
    double ticks = 0;
    double waited = 0;
  };
  std::map<StackId, Stack> by_id;
  double left = 0;
  for (Sample& sample : rank.samples) {
    sample.is_shown_waiting = sample.python == kNoStack && sample.is_waiting;
    if (sample.python == kNoStack) continue;
    Stack& stack = by_id[sample.python];
    stack.samples.push_back(&sample);
    stack.ticks += sample.ticks;
    stack.waited += sample.is_waiting ? sample.ticks : 0;
    left += sample.is_waiting ? sample.ticks : 0;
  }
  std::multimap<double, Stack*, std::greater<>> by_score;
  for (auto& [id, stack] : by_id) {
    // The 2 keeps a rare stack from coming first by chance.
    by_score.emplace(
        stack.waited / (stack.ticks + 2) + (looks_like_wait(table[id]) ? kLooksLikeWait : 0),
        &stack);
  }
  for (const auto& [score, stack] : by_score) {
    std::stable_partition(stack->samples.begin(), stack->samples.end(),
                          [](const Sample* sample) { return sample->is_waiting; });
    for (Sample* sample : stack->samples) {
      if (left <= 0) return;
      sample->is_shown_waiting = true;
      left -= sample->ticks;
    }
  }
}

std::string summary_of(const Rank& rank, const Sample& sample, const StackTable& table) {
  stacks::Thread thread{.state = sample.state, .python = table[sample.python]};
  if (sample.python == kNoStack) {
    thread.native = table[sample.native];
  } else if (sample.state != 'T') {
    // A wait is named after the collective, and work after the program's own function.
    thread.state = sample.is_shown_waiting ? 'S' : 'R';
  }
  stacks::Process process{.id = rank.process, .name = rank.program, .threads = {std::move(thread)}};
  return stacks::place_of({rank.name, {std::move(process)}}).summary;
}

}  // namespace

void mark_waiting(const Family& family, const StackTable& table) {
  const Wait weakest = weakest_wait(family);
  std::map<StackId, bool> named;
  const auto is_named = [&](StackId id) {
    const auto [entry, is_new] = named.try_emplace(id);
    if (is_new) entry->second = std::ranges::any_of(table[id], is_named_as_wait);
    return entry->second;
  };
  for (Rank* rank : family) {
    for (Sample& sample : rank->samples) {
      sample.is_waiting =
          sample.state != 'T' &&
          (sample.wait >= weakest || (weakest == Wait::outside && is_named(sample.stack())));
    }
    spread_over_python_stacks(*rank, table);
  }
}

std::map<std::string, PlaceShare> places_of(const Rank& rank, bool waiting,
                                            const StackTable& table) {
  double all = 0;
  std::map<std::pair<StackId, bool>, PlaceShare> by_stack;
  for (const Sample& sample : rank.samples) {
    all += sample.ticks;
    if (sample.is_shown_waiting != waiting) continue;
    PlaceShare& stack = by_stack[{sample.stack(), sample.state == 'T'}];
    stack = {stack.share + sample.ticks, &sample};
  }
  std::map<std::string, PlaceShare> places;
  std::map<std::string, double> most;
  for (const auto& [key, stack] : by_stack) {
    const std::string summary = summary_of(rank, *stack.commonest, table);
    PlaceShare& place = places[summary];
    place.share += stack.share / all;
    if (stack.share <= most[summary]) continue;
    most[summary] = stack.share;
    place.commonest = stack.commonest;
  }
  return places;
}

}  // namespace tether::profile
