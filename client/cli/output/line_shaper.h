// Turns tasks' output into what `run` and `logs` write.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "client/cli/output/prompt_line.h"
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

  // With `is_terminal` and `colour` as befits this process's stdout and stderr.
  static ShapeOptions for_console();
};

// One task's bytes pass unchanged. Those of several become whole lines, each under its task's name.
// On a terminal, a line that uses \r is drawn each time that it changes.
class LineShaper {
 public:
  using Sink = std::function<void(OutputStream, std::string_view)>;
  // Called where output is missing, just before `chunk`.
  using GapHandler = std::function<void(const LogChunk& chunk)>;

  LineShaper(ShapeOptions options, Sink sink, GapHandler on_gap);

  // When this returns, the sink has everything but unfinished lines.
  void feed(const LogBatch& batch);
  // Ends those too.
  void finish();
  // Ends the line of a prompt, so that someone else can write.
  void end_prompt();

 private:
  using Key = std::tuple<unsigned, unsigned, OutputStream>;  // A task's index, attempt and stream.

  // An unfinished line.
  struct Partial {
    std::string task;
    std::string prefix;
    Time time;
    std::string text;
    bool returned = false;  // A \r came last, so more text would replace `text`.
    bool redraws = false;   // There has been a \r in this line.
    bool drawn = false;     // `text` has been drawn as it now is.
  };

  bool on_terminal(OutputStream stream) const;
  std::string prefix_for(const LogChunk& chunk) const;
  void begin_lines();
  void pass(const LogChunk& chunk);
  void shape(const LogChunk& chunk);
  bool is_prompt(const LogChunk& chunk) const;
  void show_prompt(const LogChunk& chunk);
  bool is_at_prompt(OutputStream stream);
  void append(const Key& key, Partial& line, std::string_view text, Time time);
  void draw(const Key& key, Partial& line);
  void end_line(const Key& key, Partial& line);
  void end_attempt(const LogChunk& chunk);
  void emit(const Key& key, const Partial& line, std::string_view ending);
  bool emit_above_prompt(OutputStream stream, const Partial& line);
  void clear(Partial& line);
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
  std::optional<PromptLine> prompt_;
  OutputStream prompt_stream_ = OutputStream::out;
  std::string buffer_;
  OutputStream buffer_stream_ = OutputStream::out;
};

}  // namespace tether::cli
