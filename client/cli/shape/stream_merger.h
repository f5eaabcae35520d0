#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "tether/logs.h"

namespace tether::cli {

struct MergeOptions {
  bool is_terminal = false;
  bool adds_newlines = true;  // Where a line that has none must make way for the other stream.
  std::size_t most_held = 16 << 20;  // Of an unfinished line.
};

// For a task's stdout and stderr that go to one place: keeps each out of the other's lines. What
// has only one stream passes byte for byte.
class StreamMerger {
 public:
  using Sink = std::function<void(OutputStream, std::string_view)>;

  StreamMerger(MergeOptions options, Sink sink) : options_(options), sink_(std::move(sink)) {}

  // Passes on the lines that this completes.
  void write(OutputStream stream, std::string_view data);
  // For a reader who is waiting. Passes on the latest unfinished line if it is a progress bar, or
  // if the terminal can take it back when the other stream needs the place.
  void show_unfinished();
  // Passes on all that is left.
  void finish();

 private:
  struct Side {
    std::string unfinished;
    bool was_ended = false;  // By us, so its own newline is one too many.
  };
  // The line that the place ends with.
  struct Open {
    OutputStream stream = OutputStream::out;
    std::size_t drawn = 0;  // So much of `unfinished` is on the terminal, and can be erased.
  };

  Side& side(OutputStream stream) { return sides_[stream == OutputStream::out ? 0 : 1]; }
  std::size_t make_way(OutputStream stream);
  void pass_unfinished(OutputStream stream);

  const MergeOptions options_;
  const Sink sink_;
  std::array<Side, 2> sides_;
  std::optional<Open> open_;
  OutputStream latest_ = OutputStream::out;
};

}  // namespace tether::cli
