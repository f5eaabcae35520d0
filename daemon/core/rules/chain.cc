#include "daemon/core/rules/chain.h"

#include <fmt/format.h>

#include "daemon/core/rules/resubmission.h"

namespace tether::core {

ChainPlanner::ChainPlanner(const std::vector<GroupRun>& named, bool failed_only)
    : failed_only_(failed_only) {
  for (const GroupRun& run : named) {
    named_[run.origin.value_or(run.id)] = {.newest = run.id, .state = run.state};
  }
}

void ChainPlanner::consider(const GroupSpec& spec, const GroupRun& run) {
  std::vector<Predecessor> after = predecessors_of(spec, run);
  if (after.empty() && !run.origin && !named_.contains(run.id)) return;
  if (run.origin) origins_[run.id] = *run.origin;
  const auto [link, is_first] = links_.try_emplace(run.origin.value_or(run.id));
  if (is_first) link->second.after = std::move(after);
  link->second.newest = run.id;
  link->second.state = run.state;
}

GroupId ChainPlanner::origin_of(GroupId id) const {
  const auto found = origins_.find(id);
  return found != origins_.end() ? found->second : id;
}

ChainStep ChainPlanner::step_for(GroupId origin, const Link& link,
                                 const std::map<GroupId, std::size_t>& earlier) const {
  // A repeat may have only some of the tasks, so a group that is asked for whole is taken itself.
  const auto named = failed_only_ ? named_.end() : named_.find(origin);
  const Link& taken = named != named_.end() ? named->second : link;
  ChainStep step{.group = taken.newest,
                 .runs_again = has_ended(taken.state) &&
                               !(failed_only_ && taken.state == GroupState::succeeded)};
  for (const Predecessor& other : link.after) {
    const GroupId its_origin = origin_of(other.id);
    if (const auto place = earlier.find(its_origin); place != earlier.end()) {
      step.follows.push_back(place->second);
    } else {
      const auto repeated = links_.find(its_origin);
      step.others.push_back(
          {repeated != links_.end() ? repeated->second.newest : other.id, other.name});
    }
  }
  return step;
}

std::vector<ChainStep> ChainPlanner::steps() const {
  std::vector<ChainStep> chain;
  std::map<GroupId, std::size_t> places;
  for (const auto& [origin, link] : links_) {
    ChainStep step = step_for(origin, link, places);
    if (step.follows.empty() && !named_.contains(origin)) continue;
    if (chain.size() == kLongestChain) {
      throw Refusal{Refusal::Code::over_limit,
                    fmt::format("the chain has more than {} groups, which is the limit; begin "
                                "further down, or with fewer groups",
                                kLongestChain)};
    }
    places[origin] = chain.size();
    chain.push_back(std::move(step));
  }
  return chain;
}

}  // namespace tether::core
