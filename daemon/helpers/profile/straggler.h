// Finds the rank that holds the others back. Pure. docs/profile.md gives the rule in words.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/helpers/profile/model.h"

namespace tether::profile {

struct Straggler {
  const Rank* rank = nullptr;
  double share = 0;        // How much more of the time the others wait than it does.
  std::string summary;     // Where most of its extra time goes.
  const Sample* sample{};  // One that was taken there.
};

struct Verdict {
  std::optional<Straggler> straggler;
  std::vector<std::string> notes;
};

// Marks the waits in the samples, and compares the ranks of each family. The result points into
// `ranks`.
Verdict judge(std::vector<Rank>& ranks, const StackTable& table);

// The share of its time in which the rank had work of its own to run, but no CPU.
double starved_share(const Rank& rank);

}  // namespace tether::profile
