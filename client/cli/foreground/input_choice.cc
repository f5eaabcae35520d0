#include "client/cli/foreground/input_choice.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "client/cli/args/arguments.h"
#include "client/cli/foreground/output_choice.h"
#include "client/cli/output/describe.h"
#include "common/parse_number.h"
#include "common/text.h"
#include "common/variables.h"

namespace tether::cli {
namespace {

constexpr std::size_t kMostChoicesNamed = 8;

// 0 for a task that has neither replicas nor items.
unsigned numbered_copies(const TaskSpec& task) {
  return task.replicas + static_cast<unsigned>(task.items.size());
}

// Which copy of `task` the word names, if any.
std::optional<unsigned> copy_named(const std::string& word, const TaskSpec& task,
                                   const GroupSpec& spec) {
  const std::string name = task_spec_name(task, spec);
  if (word == name) return 0;
  const auto number = common::parse_number<unsigned>(
      word.starts_with(name + ".") ? word.substr(name.size() + 1) : word);
  if (number && spec.rendezvous) {
    throw UsageError(
        "--stdin: on several nodes a rank's place is not known yet; give -t, and join it with "
        "`tether attach` on its node");
  }
  return number && *number < numbered_copies(task) ? number : std::nullopt;
}

}  // namespace

void give_stdin(const std::string& word, GroupSpec& spec) {
  if (word.empty()) {
    if (!fed_task(spec)) spec.tasks.front().open_stdin = true;
    return;
  }
  std::vector<std::string> known;
  std::vector<std::string> matching;
  for (TaskSpec& task : spec.tasks) {
    const std::optional<unsigned> copy = copy_named(word, task, spec);
    task.open_stdin = copy.has_value();
    task.stdin_replica = copy.value_or(0);
    const std::string name = task_spec_name(task, spec);
    const unsigned copies = numbered_copies(task);
    if (copy) matching.push_back(copies > 0 ? fmt::format("{}.{}", name, *copy) : name);
    known.push_back(copies > 1 ? fmt::format("{0}.0 to {0}.{1}", name, copies - 1) : name);
  }
  if (matching.empty()) {
    throw UsageError(fmt::format("--stdin: the group has no task {}; it has {}",
                                 common::in_quotes(word), name_list(known, kMostChoicesNamed)));
  }
  if (matching.size() > 1) {
    throw UsageError(fmt::format("--stdin: {} could be any of {}", common::in_quotes(word),
                                 name_list(matching, kMostChoicesNamed)));
  }
}

std::optional<FedTask> fed_task(const GroupSpec& spec) {
  unsigned first = 0;
  for (const TaskSpec& task : spec.tasks) {
    const unsigned copies = numbered_copies(task);
    if (task.open_stdin) {
      const std::string name = task_spec_name(task, spec);
      return FedTask{first + task.stdin_replica,
                     copies > 0 ? fmt::format("{}.{}", name, task.stdin_replica) : name};
    }
    first += std::max(copies, 1U);
  }
  return std::nullopt;
}

bool has_unread_input() {
  struct stat info {};
  if (::fstat(STDIN_FILENO, &info) != 0 || S_ISCHR(info.st_mode)) return false;
  if (S_ISREG(info.st_mode)) return ::lseek(STDIN_FILENO, 0, SEEK_CUR) < info.st_size;
  if (int waiting = 0; ::ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0) return true;
  // More may come while the pipe has a writer. A service's stdin is a pipe that stays silent.
  pollfd pipe{.fd = STDIN_FILENO, .events = POLLIN};
  return S_ISFIFO(info.st_mode) && common::variable("TETHER_TASK").empty() &&
         (::poll(&pipe, 1, 0) == 0 || (pipe.revents & POLLIN) != 0);
}

}  // namespace tether::cli
