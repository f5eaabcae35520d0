// Where a task is, going by its stacks. Pure.
#pragma once

#include <cstdint>
#include <string>

#include "daemon/stacks/model.h"

namespace tether::stacks {

// How surely a task waits for another. The later, the less it is to blame.
enum class Waiting : std::uint8_t { stopped, no, channel, collective };

struct Place {
  std::string summary;  // "load_batch (train.py:31)"
  Waiting waiting = Waiting::no;
  // False if frames that the others may have are missing, so that to differ from them means
  // nothing.
  bool is_known = false;
  // Equal for tasks whose leading processes have equal main threads. It leaves out what varies
  // among ranks that wait in the same call.
  std::string key;
  // The same over all threads of all processes, and how many those are. Empty if some are missing.
  std::string full_key;
  std::size_t threads = 0;
};

Place place_of(const Task& task);

bool is_c_library(const Frame& frame);

}  // namespace tether::stacks
