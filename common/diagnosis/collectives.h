// Compares how far the ranks have come in their collective operations, to find the few that the
// others waited for. The core uses this for replicas, so it needs no regular expressions.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/diagnosis/symptom.h"

namespace tether::diagnosis {

struct RankProgress {
  std::string name;
  std::optional<Rank> rank;
  std::span<const Collective> collectives;  // Empty if it has printed no counters.
};

struct Disagreement {
  // Places in the list of ranks. Empty if the ranks disagree, but no side is the smaller.
  std::vector<std::size_t> culprits;
  std::string message;  // About the first culprit, without its name.
  std::vector<std::string> evidence;
  // The culprits' counters show nothing. They just did not time out when the others did.
  bool is_from_silence = false;
};

// Nothing if no rank has waited in vain, or if all have waited for the same thing.
std::optional<Disagreement> compare_collectives(std::span<const RankProgress> ranks);

// Whether so few ranks stand out among the others that they are to blame.
inline bool are_few(std::size_t odd, std::size_t others) {
  return odd > 0 && others > 0 && (odd == 1 || 3 * odd <= others);
}

// "rank.0, rank.1", or the first four "and 9 more".
std::string some_names(const std::vector<std::string>& names);

}  // namespace tether::diagnosis
