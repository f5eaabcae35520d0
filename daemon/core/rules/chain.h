// Which groups `restart --chain` takes, and what each of the new ones waits for.
#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "daemon/core/model/group.h"

namespace tether::core {

inline constexpr std::size_t kLongestChain = 1000;

struct ChainStep {
  GroupId group{};
  bool runs_again = false;           // If not, the later steps wait for this very group.
  std::vector<std::size_t> follows;  // The earlier steps that it comes after.
  std::vector<Predecessor> others;   // The groups outside the chain that it comes after.
};

// A group and the repeats that `restart` has made of it count as one link, which the newest of them
// stands for. So a chain that is restarted twice runs nothing double.
class ChainPlanner {
 public:
  // `named` are the groups that the chain begins with.
  ChainPlanner(const std::vector<GroupRun>& named, bool failed_only);

  // No group with a lower id can be in the chain.
  GroupId first_id() const { return named_.begin()->first; }
  // To be called for the groups from first_id() on, oldest first.
  void consider(const GroupSpec& spec, const GroupRun& run);

  // Each step is after those that it follows. Throws Refusal if there are too many.
  std::vector<ChainStep> steps() const;

 private:
  struct Link {
    std::vector<Predecessor> after;
    GroupId newest{};
    GroupState state{};
  };

  GroupId origin_of(GroupId id) const;
  ChainStep step_for(GroupId origin, const Link& link,
                     const std::map<GroupId, std::size_t>& earlier) const;

  bool failed_only_;
  std::map<GroupId, Link> named_;       // By origin.
  std::map<GroupId, Link> links_;       // By origin. All that may turn out to be in the chain.
  std::map<GroupId, GroupId> origins_;  // Of the repeats.
};

}  // namespace tether::core
