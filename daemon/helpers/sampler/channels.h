#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/core/stuck/sample.h"
#include "daemon/helpers/sampler/sockets.h"
#include "daemon/helpers/stacks/collect.h"

namespace tether::sampler {

// What the ranks have open, and who is at the other end. It serves for one round of samples, and
// reads nothing until it is asked.
class Channels {
 public:
  explicit Channels(const std::vector<stacks::Part>& ranks) : ranks_(ranks) {}

  // What each descriptor of the process is, as /proc names it.
  const std::map<int, std::string>& files_of(pid_t pid);
  // Null if the file is no socket that the kernel tells of.
  const Socket* socket(const std::string& file);

  // What this thread of the process waits for, if it is in a call on sockets or pipes.
  core::Doing awaited_by(const stacks::Part& rank, pid_t pid, const stacks::Thread& thread);

 private:
  core::Doing other_end(const stacks::Part& rank, pid_t pid, const std::string& file);
  bool holds(pid_t pid, const std::string& file);

  const std::vector<stacks::Part>& ranks_;
  std::map<pid_t, std::map<int, std::string>> files_;
  std::optional<Sockets> sockets_;
};

}  // namespace tether::sampler
