#include "client/cli/output/line_shaper.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "client/cli/output/describe.h"
#include "client/cli/screen/escapes.h"
#include "common/diagnosis/prefixes.h"
#include "common/text.h"

namespace tether::cli {
namespace {

constexpr std::size_t kBufferSize = 64 << 10;
// A longer line is not treated as a progress bar: to redraw it for each piece takes quadratic time.
constexpr std::size_t kLongestRedrawn = 4096;
// How long the state of a progress bar waits before it goes to a file or a pipe.
constexpr auto kBarInterval = std::chrono::seconds{5};
constexpr std::string_view kEraseToEnd = "\x1b[K";
constexpr std::array kStreams{OutputStream::out, OutputStream::err};
// Red is left to errors.
constexpr std::array kColours{"\x1b[36m", "\x1b[33m", "\x1b[32m", "\x1b[35m", "\x1b[34m"};

// The last place up to `limit` that is not inside a UTF-8 character.
std::size_t cut_point(std::string_view text, std::size_t limit) {
  for (std::size_t back = 0; back <= 3 && back < limit; ++back) {
    if (!common::is_utf8_continuation(text[limit - back])) return limit - back;
  }
  return limit;
}

// After "[rank.1] ", PyTorch's "[rank1]: " would only say the same again.
std::string_view without_own_rank(std::string_view text, std::string_view task) {
  std::string_view rest = text;
  const std::optional<diagnosis::Rank> rank = diagnosis::take_rank(rest);
  return rank && task.ends_with("." + std::to_string(*rank)) ? rest : text;
}

// Whether each byte takes one column.
bool is_plain_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; });
}

}  // namespace

ShapeOptions ShapeOptions::for_console() {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return {.is_terminal = {::isatty(STDOUT_FILENO) == 1, ::isatty(STDERR_FILENO) == 1},
          .colour = (no_colour == nullptr || *no_colour == '\0') &&
                    (terminal == nullptr || std::string_view{terminal} != "dumb")};
}

LineShaper::LineShaper(ShapeOptions options, Sink sink, GapHandler on_gap)
    : options_(std::move(options)), sink_(std::move(sink)), on_gap_(std::move(on_gap)) {
  if (options_.prompt) prompt_.emplace(*options_.prompt);
  if (options_.merges_streams) {
    merger_.emplace(
        MergeOptions{.is_terminal = options_.is_terminal[0], .adds_newlines = !options_.raw},
        [this](OutputStream stream, std::string_view data) { put_unchanged(stream, data); });
  }
}

void LineShaper::feed(const LogBatch& batch) {
  const bool has_several = batch.task_count > 1 || batch.may_grow;
  if (has_several && !several_ && !options_.raw && !options_.prefix) begin_lines();
  const bool in_lines = several_ || options_.timestamps || options_.format;
  for (const LogChunk& chunk : batch.chunks) {
    if (chunk.dropped > 0) {
      end_attempt(chunk);
      end_prompt();
      on_gap_(chunk);
    }
    const bool is_shaped = in_lines || (options_.prefix && options_.prefix(chunk));
    if (!chunk.data.empty()) {
      !is_shaped ? pass(chunk) : is_prompt(chunk) ? show_prompt(chunk) : shape(chunk);
    }
    if (chunk.last) end_attempt(chunk);
  }
  if (merger_ && options_.is_live) merger_->show_unfinished();
  flush();
}

void LineShaper::end_prompt() {
  if (prompt_) put(prompt_stream_, prompt_->end());
  flush();
}

void LineShaper::end_passed_line(OutputStream stream) {
  if (merger_) merger_->finish();
  for (const OutputStream each : kStreams) {
    if (mid_line_[slot(each)] && (each == stream || merger_)) put_unchanged(each, "\n");
  }
  flush();
}

void LineShaper::pass_bars() {
  bars_due_.reset();
  for (auto& [key, line] : partials_) {
    if (!line.redraws || line.drawn || on_terminal(std::get<OutputStream>(key)) ||
        shows_nothing(line.text, " ")) {
      continue;
    }
    emit(key, line, "\n");
    line.drawn = true;
  }
  flush();
}

void LineShaper::finish() {
  end_prompt();
  if (merger_) merger_->finish();
  for (auto& [key, line] : partials_) end_last_line(key, line);
  partials_.clear();
  flush();
}

bool LineShaper::on_terminal(OutputStream stream) const {
  return options_.is_terminal[slot(stream)] && !options_.format;
}

bool LineShaper::keeps_bytes(OutputStream stream) const {
  return options_.format || options_.raw ||
         (options_.no_names && stream == OutputStream::out && !on_terminal(stream));
}

std::string LineShaper::prefix_for(const LogChunk& chunk) const {
  if (options_.prefix) return options_.prefix(chunk).value_or("");
  if (!several_ || options_.no_names) return "";
  std::string prefix = "[" + common::printable(chunk.task) + "] ";
  if (!options_.colour || !on_terminal(chunk.stream)) return prefix;
  return kColours[chunk.task_index % kColours.size()] + prefix + "\x1b[0m";
}

// A second task may be added while the first is in the middle of a line.
void LineShaper::begin_lines() {
  several_ = true;
  for (const OutputStream stream : kStreams) end_passed_line(stream);
}

void LineShaper::pass(const LogChunk& chunk) {
  merger_ ? merger_->write(chunk.stream, chunk.data) : put_unchanged(chunk.stream, chunk.data);
}

void LineShaper::put_unchanged(OutputStream stream, std::string_view data) {
  if (data.empty()) return;
  if (merger_) mid_line_ = {};
  mid_line_[slot(stream)] = !data.ends_with('\n');
  put(stream, data);
}

void LineShaper::shape(const LogChunk& chunk) {
  const Key key{chunk.task_index, chunk.attempt, chunk.stream};
  Partial& line = partials_.try_emplace(key, Partial{.task = chunk.task}).first->second;
  line.prefix = prefix_for(chunk);
  const bool terminal = on_terminal(chunk.stream);
  const bool is_data = keeps_bytes(chunk.stream);
  std::string_view rest = is_data ? std::string_view{chunk.data} : line.codes.filter(chunk.data);
  const bool has_return = !is_data && rest.find('\r') != std::string_view::npos;

  while (!rest.empty()) {
    const std::size_t end = has_return ? rest.find_first_of("\r\n") : rest.find('\n');
    if (end > 0) append(key, line, rest.substr(0, end), chunk.time);
    if (end == std::string_view::npos) break;
    if (line.text.empty()) line.time = chunk.time;
    if (rest[end] == '\n') {
      end_line(key, line);
    } else {
      line.returned = line.redraws = true;
      if (terminal && !rest.substr(end + 1).starts_with('\n')) draw(key, line);
    }
    rest.remove_prefix(end + 1);
  }

  if (line.redraws && terminal && line.text.size() <= kLongestRedrawn) draw(key, line);
  if (line.redraws && !terminal && !bars_due_) bars_due_ = Clock::now() + kBarInterval;
  if (held_ > options_.most_held && !line.text.empty()) end_line(key, line);
  if (line.text.empty() && !line.redraws && line.style.is_plain() && line.codes.is_idle()) {
    partials_.erase(key);
  }
}

bool LineShaper::is_prompt(const LogChunk& chunk) const {
  return options_.prompt && chunk.task_index == options_.prompt->task_index &&
         (on_terminal(chunk.stream) ||
          (options_.prompt->through_pipe && chunk.stream == OutputStream::out));
}

void LineShaper::show_prompt(const LogChunk& chunk) {
  if (!is_at_prompt(chunk.stream)) end_prompt();
  if (on_terminal(chunk.stream) && std::exchange(on_screen_, std::nullopt)) {
    put(chunk.stream, kEraseToEnd);
  }
  prompt_stream_ = chunk.stream;
  const std::string prefix = prefix_for(chunk);
  for (std::string_view rest = chunk.data; prompt_ && !rest.empty();) {
    const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    rest.remove_prefix(line.size());
    const bool is_start = several_ && !prompt_->is_open();
    put(chunk.stream, prompt_->show(prefix, is_start ? without_own_rank(line, chunk.task) : line));
  }
}

// Whether what is written to `stream` would land in the line of a prompt.
bool LineShaper::is_at_prompt(OutputStream stream) {
  return prompt_ && prompt_->is_open() &&
         (stream == prompt_stream_ || (on_terminal(stream) && on_terminal(prompt_stream_)));
}

void LineShaper::append(const Key& key, Partial& line, std::string_view text, Time time) {
  // A change of colour alone replaces nothing.
  const bool is_shown = !line.returned || !shows_nothing(text);
  if (line.returned && is_shown) {
    clear(key, line);
    line.replaced = true;
  }
  if (line.text.empty()) line.time = time;
  line.text += text;
  line.drawn = line.drawn && !is_shown;
  held_ += text.size();
  while (line.text.size() > options_.longest_line) {
    const std::size_t cut = cut_point(line.text, options_.longest_line);
    std::string rest = line.text.substr(cut);
    line.text.resize(cut);
    end_line(key, line);
    line.text = std::move(rest);
    line.time = time;
  }
}

void LineShaper::draw(const Key& key, Partial& line) {
  if (line.drawn || line.text.empty() || is_at_prompt(std::get<OutputStream>(key))) return;
  emit(key, line, "\r");
  line.drawn = true;
  on_screen_ = key;
  covered_by_ = line.text.size();
}

void LineShaper::end_line(const Key& key, Partial& line) {
  const OutputStream stream = std::get<OutputStream>(key);
  if (!on_terminal(stream) && (line.drawn || line.replaced)) {
    // The last state of a bar, unless that has been written, or the bar has wiped itself out.
    if (!line.drawn && !shows_nothing(line.text, " ")) emit(key, line, "\n");
  } else if (line.drawn && on_screen_ == key) {
    put(stream, "\n");
    on_screen_.reset();
  } else {
    // A task on a terminal of its own ends its lines with \r\n, and ours may be raw.
    emit(key, line, line.returned ? "\r\n" : "\n");
  }
  clear(key, line);
  line.redraws = line.replaced = false;
}

// Codes that follow the last newline, such as the end of a colour, make no line.
void LineShaper::end_last_line(const Key& key, Partial& line) {
  const bool is_empty =
      keeps_bytes(std::get<OutputStream>(key)) ? line.text.empty() : shows_nothing(line.text);
  is_empty && !line.drawn ? clear(key, line) : end_line(key, line);
}

void LineShaper::end_attempt(const LogChunk& chunk) {
  if (options_.prompt && chunk.task_index == options_.prompt->task_index) end_prompt();
  if (merger_) merger_->finish();
  for (const OutputStream stream : kStreams) {
    if (auto node = partials_.extract({chunk.task_index, chunk.attempt, stream})) {
      end_last_line(node.key(), node.mapped());
    }
  }
}

void LineShaper::emit(const Key& key, const Partial& line, std::string_view ending) {
  const OutputStream stream = std::get<OutputStream>(key);
  if (options_.format) {
    put(OutputStream::out,
        options_.format({line.task, std::get<1>(key), stream, line.time, line.text}));
  } else if (!is_at_prompt(stream) || !emit_above_prompt(stream, line)) {
    if (on_terminal(stream)) {
      const bool covers =
          on_screen_ == key && line.text.size() >= covered_by_ && is_plain_ascii(line.text);
      if (on_screen_ && !covers) put(stream, kEraseToEnd);
      on_screen_.reset();
    }
    if (options_.timestamps) put(stream, utc_time(line.time) + " ");
    put(stream, line.prefix);
    add_text(buffer_, stream, line);
    put(stream, ending);
  }
  if (buffer_.size() >= kBufferSize) flush();
}

// In the style that the task's earlier lines have left, and with the plain one after it.
void LineShaper::add_text(std::string& to, OutputStream stream, const Partial& line) const {
  const bool is_named = several_ && !options_.no_names;
  if (!line.style.is_plain()) to += line.style.code();
  to += is_named ? without_own_rank(line.text, line.task) : line.text;
  if (keeps_bytes(stream) ||
      (line.style.is_plain() && line.text.find(kEscape) == std::string::npos))
    return;
  TextStyle after = line.style;
  after.follow(line.text);
  if (!after.is_plain()) to += kPlainStyle;
}

// If that cannot be done, this ends the prompt's line and returns false.
bool LineShaper::emit_above_prompt(OutputStream stream, const Partial& line) {
  std::string text = line.prefix;
  add_text(text, stream, line);
  const std::optional<std::string> inserted =
      prompt_ && on_terminal(stream) ? prompt_->insert_above(text) : std::nullopt;
  inserted ? put(stream, *inserted) : end_prompt();
  return inserted.has_value();
}

void LineShaper::clear(const Key& key, Partial& line) {
  if (!keeps_bytes(std::get<OutputStream>(key))) line.style.follow(line.text);
  held_ -= line.text.size();
  line.text.clear();
  if (line.text.capacity() > kLongestRedrawn) line.text.shrink_to_fit();
  line.returned = line.drawn = false;
}

void LineShaper::put(OutputStream stream, std::string_view data) {
  if (stream != buffer_stream_) flush();
  buffer_stream_ = stream;
  buffer_ += data;
}

void LineShaper::flush() {
  if (!buffer_.empty()) sink_(buffer_stream_, buffer_);
  buffer_.clear();
}

}  // namespace tether::cli
