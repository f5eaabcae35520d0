#include "daemon/helpers/profile/workers.h"

#include <algorithm>
#include <map>

#include "daemon/helpers/stacks/collect.h"
#include "daemon/helpers/stacks/place.h"

namespace tether::profile {
namespace {

constexpr int kLooksAtWorkers = 7;
constexpr int kLooksThatAgree = 2;
constexpr std::chrono::seconds kLongestLooking{10};

}  // namespace

std::string summary_with_workers(const Straggler& straggler, const std::vector<Rank>& ranks,
                                 const StackTable& table) {
  const stacks::Thread waiting{.state = 'S', .python = table[straggler.sample->python]};
  if (straggler.sample->state != 'S' || !stacks::waits_for_worker(waiting))
    return straggler.summary;
  stacks::Subject subject{.process = straggler.rank->process, .is_tree = true};
  for (const Rank& rank : ranks) subject.apart.push_back(rank.process.pid);
  std::map<std::string, int> seen;
  const Clock::time_point deadline = Clock::now() + kLongestLooking;
  for (int look = 0; look < kLooksAtWorkers && Clock::now() < deadline; ++look) {
    std::vector<stacks::Task> tasks = stacks::collect({subject}, deadline).tasks;
    if (tasks.empty()) break;
    // The rank itself may have moved on, so it is put back where it waited.
    tasks[0].processes[0].threads[0] = waiting;
    std::string summary = stacks::place_of(tasks[0]).summary;
    if (summary != straggler.summary && ++seen[summary] == kLooksThatAgree) return summary;
  }
  return seen.empty() ? straggler.summary + ", waiting for a worker" : seen.begin()->first;
}

}  // namespace tether::profile
