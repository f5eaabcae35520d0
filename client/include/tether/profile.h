// Where a group's ranks spend their time, and which of them holds the others back. Every share is a
// part of the time for which a rank was sampled, from 0 to 1.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tether/spec.h"
#include "tether/stacks.h"

namespace tether {

// A line of the program, and the time that a rank spends in it.
struct ProfilePlace {
  std::string summary{};  // "augment (data.py:40)".
  double share = 0;
  bool waiting = false;  // It waits there for other ranks.
};

// A whole stack, and the time that a rank spends with it.
struct ProfileStack {
  // Positions in Profile::frames, outermost first. Empty for all the stacks that are left out.
  std::vector<std::uint32_t> frames{};
  double share = 0;
  bool waiting = false;
};

// A task, or a rank that a launcher has started in one.
struct RankProfile {
  std::string task{};
  std::optional<std::uint32_t> rank{};  // Set if a launcher has started it.
  int pid = 0;                          // The process whose main thread was sampled.
  std::uint32_t samples = 0;
  double working = 0;                  // It computes, reads or sleeps.
  double waiting = 0;                  // It waits for other ranks.
  double starved = 0;                  // The part of `working` in which it had no CPU.
  std::vector<ProfilePlace> places{};  // The ten commonest, the commonest first.
  std::vector<ProfileStack> stacks{};  // The commonest first.
};

// The rank that holds the others back.
struct Straggler {
  std::string task{};
  std::optional<std::uint32_t> rank{};
  double share = 0;       // How much more of the time the others wait than it does.
  std::string summary{};  // Where most of its extra time goes.
};

struct Profile {
  Time time{};          // When the sampling began.
  Duration duration{};  // It ends early when all processes have.
  std::vector<RankProfile> ranks{};
  // Empty if no rank is slower than the rest by more than the noise of sampling.
  std::optional<Straggler> straggler{};
  std::vector<Frame> frames{};       // Of all the ranks' stacks.
  std::vector<std::string> notes{};  // Such as that py-spy is not installed.
};

}  // namespace tether
