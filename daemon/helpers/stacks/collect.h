#pragma once

#include <string>
#include <vector>

#include "daemon/helpers/stacks/model.h"

namespace tether::stacks {

struct Subject {
  std::string name;
  os::ProcessId process;
  bool below = false;  // Its descendants, and not the process itself.
  // The process and its descendants as one part, without the processes in `apart` and theirs. A
  // user has named it by its pid.
  bool is_tree = false;
  std::vector<pid_t> apart{};
};

// What is compared with the others as one: a task, or a rank that a launcher has started in it.
struct Part {
  std::string name;
  std::vector<os::Process> processes;  // Each parent before its children.
};

std::vector<Part> parts_of(const Subject& subject);

struct Collection {
  std::vector<Task> tasks;  // Those that have a process.
  std::vector<std::string> notes;
};

// Returns by the deadline with what it has. Threads may then be left behind, stuck on a process or
// a file, so the caller ends with _exit.
Collection collect(const std::vector<Subject>& subjects, Clock::time_point deadline);

}  // namespace tether::stacks
