// Reads the end of a task's output for what it says about the end of the task. No I/O, no clock.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/diagnosis/lines.h"

namespace tether::diagnosis {

class VictimTest;

struct Ending {
  std::vector<OutputPiece> output;  // The last of its output, in order.
  std::string_view error_file;      // The content of TORCHELASTIC_ERROR_FILE.
  std::optional<int> exit_code;
  std::optional<int> signal;
  bool was_told = false;  // To stop.
  WallTime at;            // Its exit or, if it was told to stop, when it was told.
};

// Any thread may call it. The work for one call is bounded, whatever the input.
class Diagnoser {
 public:
  // An error that matches one of `victim_patterns` (RE2) is a victim's. Throws
  // std::invalid_argument, naming the pattern, if one is bad.
  explicit Diagnoser(const std::vector<std::string>& victim_patterns);

  Symptom diagnose(const Ending& ending) const;
  // For a failure that a task reports itself, as with `tether fail`.
  Symptom diagnose_reported(std::string_view message) const;

 private:
  std::shared_ptr<const VictimTest> victims_;
};

// What is wrong with a victim pattern, if anything.
std::optional<std::string> pattern_error(const std::string& pattern);

}  // namespace tether::diagnosis
