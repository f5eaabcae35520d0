// Turns tasks' output into what `run` and `logs` write.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "client/cli/output/prompt_line.h"
#include "client/cli/shape/code_filter.h"
#include "client/cli/shape/stream_merger.h"
#include "client/cli/shape/text_style.h"
#include "tether/logs.h"

namespace tether::cli {

// A stream's place in an array of two.
inline std::size_t slot(OutputStream stream) { return stream == OutputStream::out ? 0 : 1; }

// One line of a task's output.
struct Line {
  std::string_view task;
  unsigned attempt = 0;
  OutputStream stream = OutputStream::out;
  Time time;              // Of its first byte.
  std::string_view text;  // Without the newline.
};

struct ShapeOptions {
  bool raw = false;  // Pass bytes unchanged even if there are several tasks.
  bool timestamps = false;
  std::array<bool, 2> is_terminal{};  // For stdout and stderr.
  bool colour = false;                // On those that are terminals.
  // If set, all output is made into lines, and what this makes of each goes to stdout.
  std::function<std::string(const Line&)> format;
  // If set, this gives what stands before a chunk's lines, in place of its task's name. A chunk for
  // which it gives nothing passes unchanged.
  std::function<std::optional<std::string>(const LogChunk&)> prefix;
  std::size_t longest_line = 1 << 20;
  std::size_t most_held = 256 << 20;  // In all unfinished lines together.
  std::optional<PromptOptions> prompt;
  // The lines of several tasks get no names. Those for a stdout that is no terminal are then data,
  // and keep every byte.
  bool no_names = false;
  // Stdout and stderr are one place, in which bytes that pass unchanged are to keep to whole lines.
  bool merges_streams = false;
  bool is_live = false;  // With that: the reader is waiting for more.

  // With `is_terminal` and `colour` as befits this process's stdout and stderr.
  static ShapeOptions for_console();
};

// One task's bytes pass unchanged. Those of several become whole lines, each under its task's name.
// Such a line keeps its colours, and loses the codes that would reach beyond it. One that uses \r
// is a progress bar: a terminal gets each of its states, and a file or a pipe one now and then.
class LineShaper {
 public:
  using Sink = std::function<void(OutputStream, std::string_view)>;
  // Called where output is missing, just before `chunk`.
  using GapHandler = std::function<void(const LogChunk& chunk)>;
  using Clock = std::chrono::steady_clock;

  LineShaper(ShapeOptions options, Sink sink, GapHandler on_gap);

  // When this returns, the sink has everything but unfinished lines.
  void feed(const LogBatch& batch);
  // Ends those too.
  void finish();
  // Ends the line of a prompt, so that someone else can write.
  void end_prompt();
  // Gives a newline to what has passed unchanged to `stream`'s place, if it ends without one.
  void end_passed_line(OutputStream stream);

  // When pass_bars() is to be called, if there is a reason to.
  std::optional<Clock::time_point> bars_due() const { return bars_due_; }
  // Writes, as a line, the state of each progress bar that has changed and is not on a terminal.
  void pass_bars();

 private:
  using Key = std::tuple<unsigned, unsigned, OutputStream>;  // A task's index, attempt and stream.

  // An unfinished line, and what the earlier ones have left for it.
  struct Partial {
    std::string task;
    std::string prefix;
    Time time;
    std::string text;
    bool returned = false;  // A \r came last, so more text would replace `text`.
    bool redraws = false;   // There has been a \r in this line.
    bool drawn = false;     // `text` has been drawn as it now is.
    bool replaced = false;  // `text` is not the first state of this line.
    CodeFilter codes;
    TextStyle style;  // At the start of `text`.
  };

  bool on_terminal(OutputStream stream) const;
  bool keeps_bytes(OutputStream stream) const;
  std::string prefix_for(const LogChunk& chunk) const;
  void begin_lines();
  void pass(const LogChunk& chunk);
  void put_unchanged(OutputStream stream, std::string_view data);
  void shape(const LogChunk& chunk);
  bool is_prompt(const LogChunk& chunk) const;
  void show_prompt(const LogChunk& chunk);
  bool is_at_prompt(OutputStream stream);
  void append(const Key& key, Partial& line, std::string_view text, Time time);
  void draw(const Key& key, Partial& line);
  void end_line(const Key& key, Partial& line);
  void end_last_line(const Key& key, Partial& line);
  void end_attempt(const LogChunk& chunk);
  void emit(const Key& key, const Partial& line, std::string_view ending);
  void add_text(std::string& to, OutputStream stream, const Partial& line) const;
  bool emit_above_prompt(OutputStream stream, const Partial& line);
  void clear(const Key& key, Partial& line);
  void put(OutputStream stream, std::string_view data);
  void flush();

  const ShapeOptions options_;
  const Sink sink_;
  const GapHandler on_gap_;
  bool several_ = false;
  std::array<bool, 2> mid_line_{};  // Bytes that passed unchanged did not end with a newline.
  std::map<Key, Partial> partials_;
  std::size_t held_ = 0;
  std::optional<Key> on_screen_;  // Whose line the terminal's cursor is at the start of.
  std::size_t covered_by_ = 0;    // Plain text of this size hides all of that line.
  std::optional<Clock::time_point> bars_due_;
  std::optional<StreamMerger> merger_;
  std::optional<PromptLine> prompt_;
  OutputStream prompt_stream_ = OutputStream::out;
  std::string buffer_;
  OutputStream buffer_stream_ = OutputStream::out;
};

}  // namespace tether::cli
