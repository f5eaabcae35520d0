// Makes a symptom of the errors of one process.
#pragma once

#include <re2/re2.h>

#include <deque>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "common/diagnosis/errors.h"

namespace tether::diagnosis {

// Knows victims by their wording: that which libraries use, and the user's own patterns.
class VictimTest {
 public:
  // The patterns must be valid.
  explicit VictimTest(const std::vector<std::string>& patterns);

  Victim of(const std::string& text) const;
  Victim of(const Error& error) const;

 private:
  std::deque<RE2> patterns_;
};

using ErrorTest = std::function<bool(const Error&)>;

// The error that ended the process, last, after those that led to it. It passes over the errors
// that are ignored, and looks no further back than one that was survived.
std::span<const Error> fatal_chain(std::span<const Error> errors, const ErrorTest& is_ignored,
                                   const ErrorTest& is_survived);

// `chain` is not empty.
void read_chain(std::span<const Error> chain, const VictimTest& victims, Symptom& symptom);

// For a line that is in no known form. `next` is the line after it, if there is one.
void read_plain_line(const Line& line, const Line* next, const VictimTest& victims,
                     Symptom& symptom);

// Adds what the lines say apart from the error: the counters of collectives, and faults of
// hardware.
void read_surroundings(const Lines& lines, Symptom& symptom);

}  // namespace tether::diagnosis
