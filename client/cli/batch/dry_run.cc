#include "client/cli/batch/dry_run.h"

#include <unistd.h>

#include "client/cli/output/console.h"
#include "common/batch/item_command.h"
#include "common/shell.h"
#include "common/text.h"

namespace tether::cli {
namespace {

constexpr std::size_t kLargestPrinted = 64 << 10;

class CommandPrinter {
 public:
  explicit CommandPrinter(unsigned slots) : slots_(slots) {}

  void add(const std::string& line) {
    text_ += (is_terminal_ ? common::printable(line) : line) + "\n";
    if (text_.size() >= kLargestPrinted) flush();
  }

  // `before` items of the task came ahead of these. The slots are given out in turn.
  void add_items(const TaskSpec& task, const std::vector<std::string>& items,
                 std::uint64_t before) {
    for (const std::string& item : items) {
      const auto slot = static_cast<std::uint32_t>(before++ % slots_ + 1);
      add(task.command.empty() ? std::string{common::item_text(item)}
                               : common::command_line(common::item_command(
                                     task.command, {item, task.columns, before, slot})));
    }
  }

  void flush() { print(std::exchange(text_, {})); }

 private:
  unsigned slots_;
  bool is_terminal_ = ::isatty(STDOUT_FILENO) == 1;
  std::string text_;
};

}  // namespace

Option dry_run_option() { return {"dry-run", 0, "", "Print each command, and run none"}; }

void print_commands(const Invocation& invocation, const files::GroupFile& group) {
  if (invocation.json()) throw UsageError("--dry-run prints commands for a shell, and no JSON");
  CommandPrinter printer{group.spec.max_parallel};
  for (const TaskSpec& task : group.spec.tasks) {
    if (task.items.empty()) printer.add(common::command_line(task.command));
    printer.add_items(task, task.items, 0);
  }
  printer.flush();
  if (!group.more_items) return;
  const TaskSpec& task = group.spec.tasks[0];
  for (std::uint64_t before = task.items.size(); !group.more_items->has_ended();) {
    std::vector<std::string> items;
    group.more_items->read({.items = 1000, .bytes = kLargestPrinted}, items);
    printer.add_items(task, items, before);
    printer.flush();
    before += items.size();
  }
}

}  // namespace tether::cli
