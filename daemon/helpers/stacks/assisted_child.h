#pragma once

#include <sys/types.h>

#include <chrono>
#include <future>
#include <string>
#include <vector>

namespace tether::stacks {

// Runs a program that needs to read a process's memory but may have no right to, as py-spy under
// Yama. We may trace our own child, so whenever process_vm_readv(2) fails in one of its threads, we
// do the reading for it, from a descriptor that the process's keeper has opened.
class AssistedChild {
 public:
  struct Files {
    int output = -1;  // Becomes its stdout and stderr.
    int third = -1;   // Becomes its descriptor 3, if it is given.
    int memory = -1;  // The process's memory. Without it the child gets no help, and is not traced.
  };

  // It gets no variables, since the group's are not meant for it. It is killed if we die.
  AssistedChild(const std::vector<std::string>& argv, Files files);
  AssistedChild(const AssistedChild&) = delete;
  AssistedChild& operator=(const AssistedChild&) = delete;
  // Kills it if it still runs, and reaps it.
  ~AssistedChild();

  void signal(int number) const;
  // Waits until then at most.
  bool has_exited_by(std::chrono::steady_clock::time_point deadline) const;

 private:
  pid_t pid_ = -1;
  std::future<void> watcher_;  // Ready once the child has exited.
};

}  // namespace tether::stacks
