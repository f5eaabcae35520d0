// Chance, time and faults: what all parts of one simulated run share. The seed decides all of it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/core/model/types.h"

namespace tether::sim {

using namespace std::chrono_literals;
using core::Duration;
using Action = std::function<void()>;

// Thrown when an invariant does not hold. It ends the run.
class Violation : public std::runtime_error {
 public:
  Violation(const std::string& invariant, const std::string& detail)
      : std::runtime_error("\"" + invariant + "\": " + detail) {}
};

// Thrown from inside the daemon, which dies there.
struct Crash {
  std::size_t machine = 0;
};

// The standard distributions differ between libraries, and a seed must mean the same everywhere.
class Chance {
 public:
  explicit Chance(std::uint64_t seed) : engine_(seed) {}

  std::uint32_t below(std::size_t bound) { return static_cast<std::uint32_t>(engine_() % bound); }
  // Never, for 0.
  bool one_in(std::uint32_t odds) { return odds > 0 && below(odds) == 0; }
  Duration up_to(Duration most) { return Duration{1 + engine_() % most.count()}; }

  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

// Each is "one time in so many", or 0 for never. A run has only some of them, so that the frequent
// ones do not hide the rest.
struct Faults {
  std::uint32_t crash = 0;  // At each crash_point().
  std::uint32_t spawn_failure = 0;
  std::uint32_t task_failure = 0;
  std::uint32_t unkillable = 0;
  std::uint32_t no_ports = 0;
  // At each of the workload's moves.
  std::uint32_t killed_keeper = 0;
  std::uint32_t full_disk = 0;
  std::uint32_t power_cut = 0;
};

// How often each situation has come up, over all runs.
using Tally = std::map<std::string, std::uint64_t, std::less<>>;

class World {
 public:
  // No message between two processes takes longer.
  static constexpr Duration kLongestLatency = 500ms;

  World(std::uint64_t seed, Tally& tally, bool traced);

  // The wall clock goes on across a reboot. The monotonic one starts again.
  core::Now now() const { return {core::Time{elapsed_ - booted_at_}, core::WallTime{elapsed_}}; }
  core::WallTime booted_at() const { return core::WallTime{booted_at_}; }
  void reboot() { booted_at_ = elapsed_; }

  Duration latency();
  // Actions that are due at the same time run in the order of these calls.
  void after(Duration delay, Action action);
  // False if nothing is left to happen.
  bool run_next();

  void crash_point(std::string_view where, std::size_t machine);
  void count(std::string_view situation);

  // `line` is called only in a replay, so it must change nothing.
  template <typename Line>
  void trace(Line line) const {
    if (traced_) print(line());
  }

  Chance chance;
  Faults faults;

 private:
  void print(const std::string& line) const;

  Tally& tally_;
  bool traced_;
  Duration elapsed_{};
  Duration booted_at_{};
  std::multimap<Duration, Action> agenda_;
};

// A socket, or a thread's queue: it delays what passes, and keeps the order.
class Lane {
 public:
  Duration delay(World& world);

 private:
  core::WallTime last_;
};

}  // namespace tether::sim
