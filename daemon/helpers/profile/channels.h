#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/helpers/profile/model.h"
#include "daemon/helpers/stacks/collect.h"

namespace tether::profile {

// Finds out who is at the other end of the sockets and pipes that ranks wait on. Any thread may use
// it.
class Channels {
 public:
  void set_parts(const std::vector<stacks::Part>& parts);

  // For a thread of this process of `rank`. Wait::none unless it waits on a socket or a pipe.
  Wait wait_of(const std::string& rank, pid_t pid, const stacks::Thread& thread);

 private:
  Wait wait_on(const std::string& rank, pid_t pid, const std::string& file);
  Wait find_other_end(const std::string& rank, pid_t pid, const std::string& file) const;
  // `unheld` is the answer if no process but `pid` has the file open.
  Wait wait_for_holder(const std::string& rank, pid_t pid, const std::string& file,
                       Wait unheld) const;

  std::mutex mutex_;
  std::map<pid_t, std::string> rank_of_;
  // By the rank, and by the file as /proc names it: "socket:[1234]".
  std::map<std::pair<std::string, std::string>, Wait> known_;
};

}  // namespace tether::profile
