// Whether ranks that all stand still are stuck, and whose fault that is. Pure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/core/model/stacks.h"

namespace tether::core {

struct Explanation {
  std::string culprit;  // Its label. Empty if no one rank is to blame.
  std::string message;  // What the culprit does, or with none a whole sentence.
  std::vector<std::string> evidence;

  std::string headline() const { return culprit.empty() ? message : culprit + " " + message; }
};

// Adds `some` to those in `all` that are in the same place, or else to the end.
void merge(const StillRanks& some, std::vector<StillRanks>& all);

// Nothing if they are not stuck: nobody waits for another, or there are none. With
// `needs_no_waiter`, ranks that make no progress are stuck even so, unless they all rest.
std::optional<Explanation> explain(std::vector<StillRanks> ranks, bool needs_no_waiter,
                                   std::optional<Duration> still_for);

}  // namespace tether::core
