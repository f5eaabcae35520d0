// Runs the real core and store through many seeded histories, or replays one with a trace.
#include <array>
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <ctime>
#include <string_view>

#include "tests/sim/simulation.h"

namespace tether::sim {
namespace {

constexpr std::uint64_t kMostFailuresShown = 20;

// A simulation that no longer gets to one of these proves less than it seems to.
constexpr std::uint64_t kSeedsToReachAll = 1000;
constexpr std::array kSituations{"added resource",
                                 "added task",
                                 "added items",
                                 "reading of free memory",
                                 "applied spec",
                                 "scaled service",
                                 "start after a revision",
                                 "revision that outlasts its daemon",
                                 "callback that never ran",
                                 "dependency",
                                 "extra task that failed",
                                 "failed watcher",
                                 "task that awaits a change",
                                 "restart for a change",
                                 "task that was not alive",
                                 "granted lock",
                                 "group after another",
                                 "launch ahead of the store",
                                 "restart",
                                 "restart on request",
                                 "group run again",
                                 "task run again",
                                 "too many like failures",
                                 "stall",
                                 "start in a queue",
                                 "delayed start",
                                 "start on a GPU",
                                 "stop when stuck",
                                 "stuck",
                                 "crash after a commit",
                                 "crash after a launch",
                                 "crash after a step",
                                 "crash before a commit",
                                 "crash before an effect",
                                 "dead owner",
                                 "failed commit",
                                 "failed submission",
                                 "group failed",
                                 "group interrupted",
                                 "group succeeded",
                                 "killed keeper",
                                 "launch called off",
                                 "lost node",
                                 "nested group",
                                 "nodes that agree on a cause",
                                 "nodes that all succeed",
                                 "nodes that never met",
                                 "restart on all nodes",
                                 "failed clean-up on one of several nodes",
                                 "restart with a spare node",
                                 "restart with fewer nodes",
                                 "spare node that was not needed",
                                 "task that was not renewed",
                                 "pause or resume",
                                 "power cut",
                                 "refusal",
                                 "retried submission",
                                 "leftover",
                                 "task lost",
                                 "task skipped",
                                 "timeout"};

bool passes(std::uint64_t seed, Tally& tally, bool traced) {
  try {
    simulate(seed, tally, traced);
    return true;
  } catch (const std::exception& error) {
    std::printf("seed %" PRIu64 " fails %s\n", seed, error.what());
    return false;
  }
}

int run_seeds(const char* program, std::uint64_t seeds) {
  Tally tally;
  std::uint64_t failures = 0;
  std::uint64_t done = 0;
  while (done < seeds && failures < kMostFailuresShown) {
    failures += passes(++done, tally, false) ? 0 : 1;
  }
  if (failures > 0) {
    std::printf("To see one happen: %s --replay SEED\n", program);
    return 1;
  }
  for (const auto& [situation, count] : tally) {
    std::printf("%10" PRIu64 "  %s\n", count, situation.c_str());
  }
  for (const char* situation : kSituations) {
    if (seeds < kSeedsToReachAll || tally.contains(situation)) continue;
    std::printf("no seed reached \"%s\"\n", situation);
    return 1;
  }
  std::printf("%" PRIu64 " seeds passed in %.1f s of CPU time\n", seeds,
              static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  return 0;
}

}  // namespace
}  // namespace tether::sim

int main(int argc, char** argv) {
  // So that a trace is whole even if the core aborts.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::string_view option = argc == 3 ? argv[1] : "";
  const std::string_view text = argc == 3 ? argv[2] : "";
  std::uint64_t number = 0;
  if (std::from_chars(text.begin(), text.end(), number).ptr == text.end() && number > 0) {
    if (option == "--seeds") return tether::sim::run_seeds(argv[0], number);
    tether::sim::Tally tally;
    if (option == "--replay") return tether::sim::passes(number, tally, true) ? 0 : 1;
  }
  std::fputs("usage: simulation --seeds COUNT | --replay SEED\n", stderr);
  return 2;
}
