// A task's terminal, joined from outside. Target::attach makes one.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "tether/spec.h"

namespace tether {

// Bytes that a task has written to its terminal, escape sequences included.
struct TerminalOutput {
  std::string_view data{};
  unsigned attempt = 0;
  // It was written before the terminal was joined: the last 10,000 lines, and at most 1 MiB.
  bool is_backlog = false;
};

// Any number of these may be joined to one task, which notices neither their coming nor their
// going. A restart of the daemon loses and repeats no output and no key, and after a restart of the
// task they are joined to its next attempt. Copies are one writer.
class Terminal {
 public:
  using Handler = std::function<void(const TerminalOutput&)>;

  // The task's name.
  const std::string& task() const;

  // Gives `handler` the backlog, in one call even if it is empty, and then all further output.
  // Returns when the task has ended. Throws ErrorCode::cancelled when `stop` is triggered.
  void read(const Handler& handler, std::stop_token stop = {}) const;

  // Blocks until the terminal has taken the keys. Returns false if they went nowhere, because the
  // task has ended or waits to be started.
  bool type(std::string_view keys, std::stop_token stop = {}) const;

  // While read() runs, the task's later attempts get this size too.
  void resize(TerminalSize size) const;

 private:
  friend class Target;
  struct State;

  explicit Terminal(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace tether
