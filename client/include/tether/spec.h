// What to run. Arguments, variables and paths are any bytes but NUL; names must be UTF-8.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tether {

using Duration = std::chrono::nanoseconds;

// One limit of setrlimit(2).
struct ResourceLimit {
  static constexpr std::uint64_t kUnlimited = UINT64_MAX;

  int resource = 0;  // An RLIMIT_ constant.
  std::uint64_t soft = kUnlimited;
  std::uint64_t hard = kUnlimited;
};

// What a process inherits from whoever starts it. Limits and nice are granted as far as the
// daemon's own allow.
struct Surroundings {
  std::vector<std::string> environment{};  // KEY=VALUE entries.
  std::string cwd{};                       // An absolute path. Default: "/".
  std::optional<unsigned> umask{};         // Default: 022.
  std::vector<ResourceLimit> limits{};
  std::optional<int> nice{};
  std::vector<unsigned> cpu_affinity{};  // The CPUs that it may run on. Empty: any.

  // Those of the calling thread. Throws if its working folder has been removed. Like getenv(3), it
  // must not run while another thread changes the environment.
  static Surroundings current();
};

// In characters.
struct TerminalSize {
  unsigned rows = 24;
  unsigned columns = 80;
};

// One command, or several copies of it.
struct TaskSpec {
  // Unique in the group, with no "/". Default: "main", or "rank" with replicas; a task that is
  // added later is named after its program.
  std::string name{};
  // The program, which is looked up in the task's PATH, and its arguments. No shell reads them.
  std::vector<std::string> command{};
  // So many copies, named NAME.0, NAME.1 and so on, with the variables that torchrun sets.
  // 0: one task, named NAME, without those variables.
  unsigned replicas = 0;
  // These win over the inherited variables and over those that tether adds.
  std::map<std::string, std::string> env{};
  // The folder to run in. A relative one starts at the folder of the surroundings.
  std::string cwd{};
  // Fail the task when it has run this long, not counting time paused.
  std::optional<Duration> timeout{};
  // The time between the request to stop and SIGKILL. Default: 10 seconds.
  std::optional<Duration> grace{};
  // The signal that asks the task to stop. 0: SIGTERM.
  int stop_signal = 0;
  // Run on a terminal of this size. All output then counts as stdout.
  std::optional<TerminalSize> terminal{};
  // Feed stdin from Target::write_input, not /dev/null. With replicas, only the first is fed.
  bool open_stdin = false;
  // Default: the group's, or the caller's in Group::add.
  std::optional<Surroundings> surroundings{};
};

// A set of tasks that start together and end together.
struct GroupSpec {
  // Optional. Not all digits, with no "/". Only one live group may have a given name.
  std::string name{};
  // At least one.
  std::vector<TaskSpec> tasks{};
  // Let the other tasks run on when one fails. The group still ends as failed.
  bool keep_going = false;
  // Fail the group when it has run this long, not counting time paused.
  std::optional<Duration> timeout{};
  // Run at most this many tasks at once. 0: all of them.
  unsigned max_parallel = 0;
  // This folder gets a plain TASK.log for each task and, at the end, report.json. A relative one
  // starts at the caller's working folder.
  std::string log_dir{};
  // Default: Surroundings::current(). Nothing is ever inherited from the daemon.
  std::optional<Surroundings> surroundings{};
};

}  // namespace tether
