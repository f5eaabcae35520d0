// Compares how much ranks wait, on one node or on several. Pure. docs/profile.md gives the rule in
// words.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace tether::profile {

// Samples that are close in time are alike, so the noise is estimated from the spread among this
// many stretches of time, and not from the number of samples.
inline constexpr int kStretches = 20;

using Series = std::array<double, kStretches>;

// A rank's shares in each stretch of time.
struct Shares {
  std::size_t index = 0;  // The caller's number for the rank.
  std::string name;
  double starved = 0;  // Over all the time.
  Series waiting{};
  Series own_work{};  // Working, less the time without a CPU.
};

// A rank that holds the others back.
struct Lead {
  std::size_t slow = 0;
  std::size_t usual = 0;  // The median rank.
  double share = 0;       // How much more of the time that one waits.
};

// The slowest first. Adds a note for what it cannot decide, and if there are not two ranks.
std::vector<Lead> find_leads(std::vector<Shares> all, std::vector<std::string>& notes);

// For each but the slowest.
std::string also_slow_note(const std::string& name, const Lead& lead, const std::string& place);

}  // namespace tether::profile
