// Python frames, through py-spy.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/helpers/stacks/model.h"

namespace tether::stacks {

bool runs_python(pid_t pid);

// In PATH, beside the process's interpreter, or shipped with us. `program` is its argv[0].
std::optional<std::string> find_py_spy(pid_t pid, const std::string& program);

struct PythonStacks {
  std::vector<Thread> threads;  // With id, name and Python frames. The id is 0 if it is not known.
  std::string error;
};

// The process is not stopped.
PythonStacks python_stacks(const std::string& py_spy, pid_t pid, Clock::time_point deadline);

// Gives each thread of the process its Python frames, and adds those that it lacks.
void add_python_frames(const std::vector<Thread>& found, Process& process);

}  // namespace tether::stacks
