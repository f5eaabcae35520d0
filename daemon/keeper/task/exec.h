// Starts a task's first process.
#pragma once

#include <sys/types.h>

#include <stdexcept>
#include <string>

#include "daemon/keeper/formats/keeper.pb.h"
#include "daemon/keeper/formats/trace_request.h"

namespace tether::keeper {

// Says, for the user, why a task could not be started.
class SpawnError : public std::runtime_error {
 public:
  explicit SpawnError(const std::string& message, bool program_not_found = false)
      : std::runtime_error(message), not_found(program_not_found) {}

  bool not_found;
};

// Throws a SpawnError for errno.
[[noreturn]] void fail_spawn(const std::string& what);

struct ChildStdio {
  int in = -1;
  int out = -1;
  int err = -1;
};

// Returns once the program is running, as a child in a session of its own. Throws SpawnError.
// `cgroup` is an open cgroup.procs, or negative.
pid_t start_first_process(const Launch& launch, ChildStdio stdio, int cgroup);

}  // namespace tether::keeper
