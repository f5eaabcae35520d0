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
  const Line* last_line = nullptr;  // Null if it is not from the output.
  Link link = Link::none;
  // It is often the consequence of an earlier error: an abort, or the end of another thread.
  bool is_secondary = false;
  // Python's traceback reaches up to the main module, so the interpreter may be on its way out.
  bool reaches_top = false;
  // A program may print such an error and go on.
  bool may_be_caught = false;
  // The process cannot go on after it, however long it then takes to exit.
  bool is_final = false;
  // It arose while data was loaded, so a connection that it speaks of is not one to another rank.
  bool is_from_dataset = false;
};

struct Findings {
  std::vector<Error> errors;  // Oldest first.
  Lines ordinary;             // Neither part of an error, nor a warning.
};

Findings find_errors(const Lines& lines);

// "train (train.py:40)"
std::string place_at(std::string_view function, std::string_view path, std::string_view line);
bool is_python_library(std::string_view path);

}  // namespace tether::diagnosis
