#pragma once

#include <sys/types.h>

#include <string>
#include <thread>
#include <vector>

namespace tether::stacks {

// Runs a program that needs to read a process's memory but has no right to, as py-spy under Yama.
// We may trace our own child, so whenever process_vm_readv(2) fails in its main thread, we do the
// reading for it, from a descriptor that the process's keeper has opened.
class AssistedChild {
 public:
  // `output` becomes its stdout and stderr. It gets no variables.
  AssistedChild(const std::vector<std::string>& argv, int output, int memory);
  AssistedChild(const AssistedChild&) = delete;
  AssistedChild& operator=(const AssistedChild&) = delete;
  // Kills it if it still runs, and reaps it.
  ~AssistedChild();

 private:
  pid_t pid_ = -1;
  std::thread tracer_;
};

}  // namespace tether::stacks
