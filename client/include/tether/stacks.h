// What a group's processes were doing at one moment.
#pragma once

#include <string>
#include <vector>

#include "tether/status.h"

namespace tether {

// One call in a stack.
struct Frame {
  std::string function{};  // Its name, or its address if it has none.
  std::string file{};      // The source file or, if that is not known, the program or library.
  unsigned line = 0;       // 0 if it is not known.
};

// One thread, or several of one process that have equal stacks.
struct ThreadStack {
  std::vector<int> ids{};
  std::string name{};                  // Of the first of them.
  std::string state{};                 // As in proc(5): R, S, D, T and so on.
  std::string wait_channel{};          // The kernel function that it sleeps in, if that is known.
  std::vector<Frame> native_frames{};  // Innermost first.
  std::vector<Frame> python_frames{};  // Likewise. Empty unless py-spy is installed.
};

struct ProcessStack {
  int pid = 0;
  std::string command{};               // Shortened.
  std::vector<ThreadStack> threads{};  // The main thread first.
  std::string note{};                  // Why frames are missing, if any are.
};

// Tasks whose stacks are equal.
struct StackGroup {
  std::vector<std::string> tasks{};       // A member from outside goes by its own name.
  std::vector<ProcessStack> processes{};  // Of the first task, each parent before its children.
  std::string summary{};                  // Where they are: "load_batch (train.py:31)".
  bool odd = false;                       // The other tasks are alike, or wait for these.
};

// One taking of stacks.
struct Stacks {
  Time time{};
  std::string reason{};              // The stall or the timeout. Empty if it was on request.
  std::vector<StackGroup> groups{};  // The odd one first.
  std::vector<std::string> notes{};  // Such as that py-spy is not installed.
};

}  // namespace tether
