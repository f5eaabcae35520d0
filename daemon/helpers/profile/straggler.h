// Finds the rank that holds the others back. Pure. docs/profile.md gives the rule in words.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/helpers/profile/lead.h"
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
  std::size_t comparison_notes = 0;  // So many of the first notes are those of judge().
};

// Marks the waits in the samples, and compares the ranks of each family. The result points into
// `ranks`.
Verdict judge(std::vector<Rank>& ranks, const StackTable& table);

// Over all of its own time, once it has been judged. Nothing if it has too few samples.
std::optional<Shares> shares_by_stretch(const Rank& rank);

// The share of its time in which the rank had work of its own to run, but no CPU.
double starved_share(const Rank& rank);

}  // namespace tether::profile
