#include "client/cli/foreground/progress_line.h"

#include <fmt/format.h>

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "client/cli/output/console.h"
#include "common/units.h"

namespace tether::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 100ms;

unsigned ended(const TaskCounts& counts) { return counts.total - counts.pending - counts.running; }

bool is_in_background() {
  const pid_t foreground = ::tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != ::getpgrp();
}

// One less than the width of the terminal, because a line that wraps could not be erased.
std::size_t usable_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

}  // namespace

void Progress::update(const TaskCounts& counts, Clock::time_point now) {
  if (ended(counts) < ended(counts_)) began_.reset();  // The group has been restarted.
  if (!began_ && counts.pending < counts.total) {
    began_ = now;
    done_before_ = ended(counts) - counts.skipped;
  }
  if (ended(counts) != ended(counts_)) last_end_ = now;
  counts_ = counts;
}

std::string Progress::text(Clock::time_point now) const {
  if (counts_.total == 0) return "";
  const unsigned done = ended(counts_) - counts_.skipped;
  std::string text = counts_.more_items ? fmt::format("{}/{}+ done", done, counts_.total)
                                        : fmt::format("{}/{} done ({}%)", done, counts_.total,
                                                      std::uint64_t{done} * 100 / counts_.total);
  if (counts_.failed > 0) text += fmt::format(", {} failed", counts_.failed);
  if (counts_.running > 0) text += fmt::format(", {} running", counts_.running);
  const unsigned to_do = counts_.pending + counts_.running;
  if (counts_.more_items) return to_do > 0 ? text : text + ", waiting for input";
  if (!began_ || done <= done_before_ || to_do == 0 || last_end_ <= *began_) return text;

  // The estimate falls with the clock, but by no more than the mean time between two ends.
  const std::chrono::duration<double> each = (last_end_ - *began_) / (done - done_before_);
  const auto left = each * to_do - std::min<std::chrono::duration<double>>(now - last_end_, each);
  const auto bounded =
      std::clamp<std::chrono::duration<double>>(left, 1s, common::kLongestDuration);
  return fmt::format("{}, {} left", text,
                     common::format_duration(std::chrono::ceil<std::chrono::seconds>(bounded)));
}

bool ProgressLine::is_possible() {
  const char* terminal = std::getenv("TERM");
  struct stat out {};
  const bool is_piped =
      ::fstat(STDOUT_FILENO, &out) == 0 && (S_ISFIFO(out.st_mode) || S_ISSOCK(out.st_mode));
  return ::isatty(STDERR_FILENO) == 1 && !is_piped &&
         (terminal == nullptr || std::string_view{terminal} != "dumb");
}

ProgressLine::ProgressLine()
    : ticker_([this](const std::stop_token& stop) {
        std::unique_lock lock{mutex_};
        while (!sleep_.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); })) draw();
      }) {}

ProgressLine::~ProgressLine() { hide(); }

void ProgressLine::update(const TaskCounts& counts) {
  const std::lock_guard lock{mutex_};
  progress_.update(counts, Progress::Clock::now());
  if (shown_.empty()) draw();
}

void ProgressLine::hide() {
  const std::lock_guard lock{mutex_};
  allowed_ = false;
  if (!std::exchange(shown_, "").empty()) show_transient("");
}

void ProgressLine::allow(bool at_line_start) {
  const std::lock_guard lock{mutex_};
  allowed_ = at_line_start;
}

void ProgressLine::draw() {
  if (!allowed_) return;
  if (is_in_background()) {
    shown_.clear();
    return;
  }
  std::string text = progress_.text(Progress::Clock::now());
  if (text.empty()) return;
  text = ("tether: " + text).substr(0, usable_width());
  if (text != shown_) show_transient(shown_ = text);
}

}  // namespace tether::cli
