// Finds what the runtimes of languages print when a program fails.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "common/diagnosis/lines.h"

namespace tether::diagnosis {

struct Error {
  // How it is related to the error before it.
  enum class Link {
    none,
    wraps,           // raise ... from
    while_handling,  // In an except or finally block.
  };

  std::string message;  // One line.
  std::string details;  // The rest of a long message, and the messages of its causes.
  std::string place;    // "train (train.py:40)", if it names one.
  WallTime at;
  Link link = Link::none;
  // It is often the consequence of an earlier error: an abort, or the end of another thread.
  bool is_secondary = false;
  // Python's traceback reaches up to the main module, so the interpreter may be on its way out.
  bool reaches_top = false;
};

struct Findings {
  std::vector<Error> errors;          // Oldest first.
  std::vector<const Line*> ordinary;  // Neither part of an error, nor a warning.
};

Findings find_errors(const std::vector<Line>& lines);

}  // namespace tether::diagnosis
