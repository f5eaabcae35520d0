#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "client/cli/commands/commands.h"
#include "client/cli/output/console.h"
#include "client/cli/output/json.h"
#include "client/cli/output/line_shaper.h"
#include "client/cli/output/stack_text.h"
#include "client/cli/top/overview.h"
#include "client/cli/top/screen.h"
#include "common/text.h"
#include "tether/error.h"

namespace tether::cli {
namespace {

constexpr std::chrono::milliseconds kRefreshTime{1000};
constexpr unsigned kLinesPaged = 200;  // Of each task.
constexpr std::size_t kBytesPaged = 1 << 20;

std::vector<std::string> printable_lines(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream{text};
  for (std::string line; std::getline(stream, line);) {
    if (line.ends_with('\r')) line.pop_back();
    lines.push_back(common::printable(line.substr(line.rfind('\r') + 1)));
  }
  return lines;
}

// Where a key moves `place`, which is one of `count`.
std::size_t moved(std::size_t place, int key, std::size_t page, std::size_t count) {
  if (key == Screen::up || key == 'k') place -= std::min<std::size_t>(place, 1);
  if (key == Screen::down || key == 'j') ++place;
  if (key == Screen::page_up) place -= std::min(place, page);
  if (key == Screen::page_down || key == ' ') place += page;
  if (key == Screen::home || key == 'g') place = 0;
  if (key == Screen::end || key == 'G') place = count;
  return std::min(place, std::max<std::size_t>(count, 1) - 1);
}

class Top {
 public:
  explicit Top(const Client& client) : client_(client) {}

  void run() {
    for (int key = Screen::none; key != 'q'; key = screen_.read_key(kRefreshTime)) {
      if (key != Screen::none) message_.clear();
      try {
        obey(key);
      } catch (const Error& error) {
        message_ = error.what();
      }
      refresh();
      draw(message_.empty() ? "↑↓ choose   l logs   s stacks   r restart   i interrupt   q quit"
                            : message_);
    }
  }

 private:
  void obey(int key) {
    if (overview_.targets().empty()) return;
    row_ = moved(row_, key, screen_.room() - 1, overview_.targets().size());
    chosen_ = overview_.targets()[row_];
    if (key == 'l' || key == '\n')
      page(
          "logs of " + chosen_, [this] { return logs(); }, true);
    if (key == 's') {
      draw("taking the stacks of " + chosen_ + "…");
      page(
          "stacks of " + chosen_,
          [text = stacks_in_full(client_.target(chosen_).stacks(), false)] { return text; }, false);
    }
    if (key == 'r' && confirms("restart")) {
      const Target target = client_.target(chosen_);
      const GroupId id = target.restart().id();
      message_ =
          chosen_ + (id == target.group().id() ? " is restarting"
                                               : " runs again as group " + std::to_string(id));
    }
    if (key == 'i' && confirms("interrupt")) {
      client_.target(chosen_).interrupt("interrupted from tether top");
      message_ = chosen_ + " is interrupted";
    }
  }

  bool confirms(const std::string& action) {
    draw(action + " " + chosen_ + "? y/n");
    return screen_.read_key(std::chrono::minutes{1}) == 'y';
  }

  void refresh() {
    const auto now = std::chrono::steady_clock::now();
    if (now < refreshed_at_ + kRefreshTime * 9 / 10) return;
    refreshed_at_ = now;
    try {
      overview_.refresh(client_);
      title_ = overview_.headline();
    } catch (const Error& error) {
      overview_ = {};
      title_ = error.what();
    }
    // The mark stays with its group or task while rows come and go.
    const std::vector<std::string>& targets = overview_.targets();
    if (const auto found = std::ranges::find(targets, chosen_);
        found != targets.end() && (row_ >= targets.size() || targets[row_] != chosen_)) {
      row_ = found - targets.begin();
    }
    row_ = moved(row_, Screen::none, 0, targets.size());
  }

  void draw(const std::string& footer) {
    std::vector<std::string> lines = printable_lines(overview_.table(screen_.width()));
    const std::size_t rows = screen_.room() - 1;
    first_row_ = std::clamp(first_row_, row_ - std::min(row_, rows - 1), row_);
    lines.erase(lines.begin() + 1, lines.begin() + 1 + first_row_);
    screen_.show(common::printable("tether: " + title_), lines, row_ - first_row_ + 1,
                 common::printable(footer));
  }

  std::string logs() const {
    std::string text;
    LineShaper shaper{{},
                      [&](OutputStream, std::string_view data) {
                        text += data;
                        if (text.size() > 2 * kBytesPaged) text.erase(0, text.size() - kBytesPaged);
                      },
                      [](const LogChunk&) {}};
    client_.target(chosen_).read_logs({.tail = kLinesPaged},
                                      [&](const LogBatch& batch) { shaper.feed(batch); });
    shaper.finish();
    return text;
  }

  // With `follows`, the text is read again for as long as its end is in view.
  void page(const std::string& title, const std::function<std::string()>& read, bool follows) {
    std::vector<std::string> lines;
    std::size_t first = 0;
    bool at_end = follows;
    for (int key = Screen::none; key != 'q' && key != Screen::escape;
         key = screen_.read_key(kRefreshTime)) {
      if (lines.empty() || (at_end && key == Screen::none)) lines = printable_lines(read());
      const std::size_t places = lines.size() - std::min(lines.size(), screen_.room()) + 1;
      first = moved(at_end ? places - 1 : first, key, screen_.room(), places);
      at_end = follows && first == places - 1;
      screen_.show(common::printable(title), {lines.begin() + first, lines.end()}, std::nullopt,
                   "↑↓ scroll   q back");
    }
  }

  const Client& client_;
  Screen screen_;
  Overview overview_;
  std::chrono::steady_clock::time_point refreshed_at_;
  std::string title_;
  std::string message_;
  std::string chosen_;
  std::size_t row_ = 0;
  std::size_t first_row_ = 0;
};

int top(Invocation& invocation) {
  // A `top` that was left open must not start the daemon again after `daemon stop`.
  const Client& client = invocation.client({.start_daemon = false});
  if (!invocation.json() && ::isatty(STDIN_FILENO) == 1 && ::isatty(STDOUT_FILENO) == 1) {
    Top{client}.run();
    return 0;
  }
  Overview overview;
  overview.refresh(client);
  print(invocation.json() ? whole_groups_json(overview.groups()) : overview.table(stdout_width()));
  return 0;
}

}  // namespace

Command top_command() {
  return {.name = "top",
          .summary = "Watch groups and tasks live",
          .details =
              "Shows each task's CPU, memory, time since its last sign of life, and last line.\n"
              "Keys: arrows or j and k choose a row, l opens its logs, s takes its stacks,\n"
              "r restarts it, i interrupts it, q goes back or quits. Without a terminal it prints\n"
              "one view.",
          .examples = {{"tether top", "See what runs, and what has gone quiet"}},
          .run = top};
}

}  // namespace tether::cli
