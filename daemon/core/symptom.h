#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/types.h"

namespace tether::core {

// How an error says that the fault lies with another process.
enum class Victim : std::uint8_t {
  no = 0,
  cut_off = 1,  // A connection or a pipe was closed or reset: a peer has gone, or is going.
  refused = 2,  // Nobody listened, and perhaps nobody ever did.
  waited = 3,   // A peer did not answer in time.
};

// What the end of a task's output says about the end of the task.
struct Symptom {
  std::string message;  // Its last error, on one line. Empty if it has none that counts.
  // It has the form of an error, such as a traceback or a panic, and is not just the last line.
  bool is_explicit = false;
  std::optional<WallTime> printed_at;
  Victim victim = Victim::no;
  bool out_of_memory = false;
  std::vector<std::string> last_lines;  // At most three, shortened.
  std::string place;                    // Of the error, if it names one: "train (train.py:40)".

  bool operator==(const Symptom&) const = default;
};

}  // namespace tether::core
