// Reads what `py-spy record --format chrometrace --threads` writes. Pure.
#pragma once

#include <string>
#include <vector>

#include "daemon/helpers/profile/model.h"

namespace tether::profile {

// The stacks of a process's main thread. Times count from the start of py-spy.
struct PythonTrace {
  struct Change {
    Clock::duration at{};
    StackId stack = kNoStack;
  };

  std::vector<Change> changes;  // In order. Empty if the text is not a trace.
  Clock::duration end{};        // When py-spy stopped.

  // Before the first change, the stack is taken to be the first one.
  StackId stack_at(Clock::duration time) const;
};

PythonTrace read_python_trace(const std::string& text, pid_t pid, StackTable& table);

}  // namespace tether::profile
