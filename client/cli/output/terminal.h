// The terminal that the command was typed at.
#pragma once

#include <mutex>
#include <optional>

#include "tether/spec.h"

namespace tether::cli {

// Of the first of stdout, stderr and stdin that is a terminal.
std::optional<TerminalSize> terminal_size();
// The same, but nothing if it cannot move its cursor or does not know its size.
std::optional<TerminalSize> addressable_terminal_size();

// Has the terminal on stdin pass on every key as it is typed. Does nothing if stdin is no terminal.
// A process has at most one; any thread may call it. If a signal kills the process meanwhile, the
// terminal is restored first.
class RawTerminal {
 public:
  RawTerminal() = default;
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal() { close(); }

  void enter();
  void leave();
  // Leaves, and ignores enter() from now on.
  void close();
  // From now on a bare newline starts at the left edge, as on a terminal that is not raw.
  void return_at_newlines();

 private:
  std::mutex mutex_;
  bool closed_ = false;
  bool returns_at_newlines_ = false;
};

}  // namespace tether::cli
