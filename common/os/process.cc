#include "common/os/process.h"

#include <dirent.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fmt/format.h>
#include <array>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <memory>
#include <unordered_set>
#include "common/os/process_handle.h"
#include "common/spawn.h"

namespace tether::os {
namespace {

constexpr std::size_t kLargestProcFile = 64 << 20;
constexpr std::int64_t kForkedWithoutExec = 0x40;  // The kernel's PF_FORKNOEXEC.

std::string proc_path(pid_t pid) { return fmt::format("/proc/{}", pid); }

template <typename Number>
Number to_number(std::string_view text) {
  Number number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(text.size(), word.size() + 1));
  return word;
}

std::vector<pid_t> numbered_entries(const std::string& folder) {
  std::vector<pid_t> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> dir{::opendir(folder.c_str()), ::closedir};
  while (const dirent* entry = dir ? ::readdir(dir.get()) : nullptr) {
    if (const auto number = to_number<pid_t>(entry->d_name); number > 0) numbers.push_back(number);
  }
  return numbers;
}

// gVisor lists every thread of a child as a child. Signal 0 is only a question, and is not sent.
bool leads_its_threads(pid_t thread) {
  return thread > 0 && (::syscall(SYS_tgkill, thread, thread, 0) == 0 || errno != ESRCH);
}

// For a kernel built without CONFIG_PROC_CHILDREN.
std::vector<pid_t> children_by_scan(pid_t parent) {
  std::vector<pid_t> children = numbered_entries("/proc");
  std::erase_if(children, [&](pid_t pid) {
    const std::optional<Process> process = find_process(pid);
    return !process || process->parent != parent;
  });
  return children;
}

// To list the threads costs more than all the rest, and is spared if there is known to be one.
std::vector<pid_t> listed_children(pid_t pid, bool has_one_thread) {
  if (!lists_children()) return children_by_scan(pid);
  std::vector<pid_t> children;
  const std::string threads = proc_path(pid) + "/task/";
  for (const pid_t thread : has_one_thread ? std::vector{pid} : numbered_entries(threads)) {
    const std::string list =
        common::read_file(fmt::format("{}{}/children", threads, thread), kLargestProcFile)
            .value_or("");
    for (std::string_view rest = list; !rest.empty();) {
      if (const auto child = to_number<pid_t>(take_word(rest)); leads_its_threads(child)) {
        children.push_back(child);
      }
    }
  }
  return children;
}

bool is_our_only_thread(pid_t pid) { return __libc_single_threaded != 0 && pid == ::getpid(); }

// Appends the children of `parent` that are not in `seen`.
void add_children(ProcessId parent, bool has_one_thread, std::unordered_set<pid_t>& seen,
                  std::vector<Process>& found) {
  std::vector<Process> children;
  for (const pid_t pid : listed_children(parent.pid, has_one_thread)) {
    if (seen.contains(pid)) continue;
    std::optional<Process> child = find_process_even_if_hidden(pid);
    if (child && child->is_hidden()) child->parent = parent.pid;
    if (child && child->parent == parent.pid) children.push_back(std::move(*child));
  }
  // If the parent's pid has been reused meanwhile, these are another process's children.
  if (children.empty() || (parent.pid != ::getpid() && !find_process(parent))) return;
  for (Process& child : children) {
    if (seen.insert(child.id.pid).second) found.push_back(std::move(child));
  }
}

}  // namespace

std::optional<Process> find_process(pid_t pid) {
  const std::optional<std::string> stat = common::read_file(proc_path(pid) + "/stat");
  // The name is in parentheses, and may itself hold any character.
  const std::size_t close = stat ? stat->rfind(") ") : std::string::npos;
  if (close == std::string::npos) return std::nullopt;
  const std::size_t open = stat->find('(');
  Process process{.id = {.pid = pid}, .name = stat->substr(open + 1, close - open - 1)};
  std::string_view fields = std::string_view{*stat}.substr(close + 2);
  process.state = take_word(fields).front();
  process.parent = to_number<pid_t>(take_word(fields));
  std::array<std::int64_t, 25> numbers{};  // By their numbers in proc(5).
  for (std::size_t i = 5; i < numbers.size(); ++i)
    numbers[i] = to_number<std::int64_t>(take_word(fields));
  const std::chrono::nanoseconds tick{1'000'000'000 / ::sysconf(_SC_CLK_TCK)};
  process.cpu_time = (numbers[14] + numbers[15]) * tick;
  process.children_cpu_time = (numbers[16] + numbers[17]) * tick;
  process.threads = static_cast<int>(numbers[20]);
  process.is_fork = (numbers[9] & kForkedWithoutExec) != 0;
  process.id.start_ticks = numbers[22];
  process.rss = numbers[24] * ::sysconf(_SC_PAGESIZE);
  return process;
}

std::optional<Process> find_process(ProcessId id) {
  std::optional<Process> process = find_process(id.pid);
  if (process && process->id != id) {
    errno = ESRCH;
    return std::nullopt;
  }
  return process;
}

std::optional<Process> find_process_even_if_hidden(pid_t pid) {
  std::optional<Process> process = find_process(pid);
  if (process || errno == EMFILE || errno == ENFILE || errno == ENOMEM) return process;
  if (pid > 0 && ::kill(pid, 0) == 0) return Process{.id = {pid, kHiddenStart}, .name = "hidden"};
  errno = ESRCH;
  return std::nullopt;
}

bool send_signal(ProcessId id, int signal) { return ProcessHandle{id}.signal(signal); }

bool lists_children() {
  static const bool lists = ::access("/proc/thread-self/children", R_OK) == 0;
  return lists;
}

std::vector<pid_t> children_of(pid_t pid) { return listed_children(pid, is_our_only_thread(pid)); }

std::vector<Process> descendants_of(ProcessId root) {
  std::vector<Process> found;
  std::unordered_set<pid_t> seen;
  std::size_t next = 0;
  // A process whose parent dies during the walk moves up to a subreaper, so look there twice.
  for (int round = 0; round < 2; ++round) {
    add_children(root, is_our_only_thread(root.pid), seen, found);
    for (; next < found.size(); ++next) {
      add_children(found[next].id, found[next].threads == 1, seen, found);
    }
  }
  return found;
}

std::vector<Process> processes_with_variable(std::string_view entry, uid_t user) {
  const std::string needle = '\0' + std::string{entry} + '\0';
  std::vector<Process> found;
  for (const pid_t pid : numbered_entries("/proc")) {
    struct stat info {};
    if (::stat(proc_path(pid).c_str(), &info) != 0 || info.st_uid != user) continue;
    const std::optional<Process> process = find_process(pid);
    const std::string environment =
        '\0' + common::read_file(proc_path(pid) + "/environ", kLargestProcFile).value_or("");
    if (process && environment.find(needle) != std::string::npos && find_process(process->id)) {
      found.push_back(*process);
    }
  }
  return found;
}

pid_t spawn_helper(const std::vector<std::string>& argv, int passed) {
  // In a session of its own, a Ctrl-C or a hang-up meant for the daemon does not reach it.
  const auto pid =
      common::spawn(argv, {.third = passed, .detach = common::SpawnOptions::Detach::session});
  if (!pid) common::throw_errno("cannot start " + argv[0]);
  return *pid;
}

}  // namespace tether::os
