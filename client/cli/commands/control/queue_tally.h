// The last words of `wait --queue`.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tether/client.h"

namespace tether::cli {

// The queue's groups that have ended lately and did not succeed, oldest first.
std::vector<GroupStatus> recent_failures(const Client& client, const std::string& queue);

class QueueTally {
 public:
  explicit QueueTally(std::string queue) : queue_(std::move(queue)) {}

  // A group that was waited for, and has ended.
  void add(const GroupStatus& group);

  // Says on stderr how they ended, with the command of each that did not succeed. Then it names
  // those of `earlier`, from recent_failures(), that were not waited for.
  void say_all(std::vector<GroupStatus> earlier) const;

 private:
  std::string queue_;
  TaskCounts counts_;                     // Of groups.
  std::map<GroupId, std::string> lines_;  // For those that did not succeed.
  bool has_broken_chain_ = false;
};

}  // namespace tether::cli
