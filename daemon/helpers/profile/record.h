#pragma once

#include <string>
#include <vector>

#include "daemon/helpers/profile/sampler.h"

namespace tether::profile {

inline constexpr std::size_t kMostRanks = 128;

struct Recording {
  std::vector<Rank> ranks;  // In the order of the subjects, and then of their ranks.
  Clock::duration duration{};
  std::vector<std::string> notes;
};

// Samples the subjects for that long, or until all have ended. Ranks that start meanwhile are
// included. It also ends when nobody is left to read our stdout. Threads may be left behind, stuck
// on a process or a file, so the caller keeps `session` and ends with _exit.
Recording record(const std::vector<stacks::Subject>& subjects, Clock::duration duration,
                 Session& session);

}  // namespace tether::profile
