// Joins our own terminal to a task's, until a key is pressed or the task has ended.
#pragma once

#include <string>

#include "client/cli/screen/control_key.h"
#include "tether/group.h"

namespace tether::cli {

struct AttachmentOptions {
  std::string label;  // GROUP/TASK, for messages.
  ControlKey detach_key;
  bool quiet = false;
};

// `terminal` is that of `task`. Every other thread must have all signals blocked.
[[noreturn]] void run_attached(const Target& task, const Terminal& terminal,
                               AttachmentOptions options);

}  // namespace tether::cli
