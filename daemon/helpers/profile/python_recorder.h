#pragma once

#include <optional>
#include <string>

#include "common/fd.h"
#include "daemon/helpers/profile/python_trace.h"
#include "daemon/helpers/stacks/assisted_child.h"

namespace tether::profile {

// Has py-spy record the Python stacks of one process, which it does not stop. To start py-spy for
// each sample would take thirty times as long as the sample.
class PythonRecorder {
 public:
  struct Result {
    PythonTrace trace;
    Clock::time_point began;  // What the trace's times count from.
    std::string error;        // Why the trace is empty.
  };

  PythonRecorder(const std::string& py_spy, pid_t pid, Clock::duration period);

  // py-spy gives up on an interpreter that has only just started.
  bool has_failed() const;

  Result finish(StackTable& table);

 private:
  pid_t pid_;
  common::Fd messages_;
  common::Fd trace_;
  common::Fd memory_;
  Clock::time_point started_;
  std::optional<stacks::AssistedChild> child_;
};

}  // namespace tether::profile
