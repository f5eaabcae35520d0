#include "client/cli/commands/inspect/pids.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <map>
#include <set>
#include <sstream>

#include "client/src/wire/parse_samples.h"
#include "common/fd.h"
#include "common/os/launched_ranks.h"
#include "common/parse_number.h"
#include "common/ranks.h"
#include "common/spawn.h"
#include "common/text.h"

namespace tether::cli {
namespace {

constexpr std::size_t kLargestSampling = 16 << 20;
constexpr const char* kMillisecondsForStacks = "8000";

// A word may have several, as `pgrep -d,` and "$(pgrep …)" give them.
void add_pids(std::string word, std::vector<pid_t>& pids) {
  std::ranges::replace(word, ',', ' ');
  std::istringstream parts{word};
  for (std::string part; parts >> part;) {
    const std::optional<pid_t> pid = common::parse_number<pid_t>(part);
    if (!pid || *pid <= 0) {
      throw UsageError{fmt::format("--pid: {} is not a process id, and no TARGET goes with --pid",
                                   common::in_quotes(part))};
    }
    pids.push_back(*pid);
  }
}

// The first number in that line of /proc/PID/status.
std::optional<long> status_number(pid_t pid, const std::string& field) {
  const std::string status = common::read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  const std::size_t at = status.find('\n' + field + ':');
  if (at == std::string::npos) return std::nullopt;
  return std::strtol(status.c_str() + at + field.size() + 2, nullptr, 10);
}

// Root is refused another user's process too, since that user chooses which py-spy would be run.
os::Process own_process(pid_t pid) {
  const std::optional<os::Process> process = os::find_process(pid);
  const std::optional<long> user = status_number(pid, "Uid");
  if (!process || !user) throw std::runtime_error{fmt::format("there is no process {}", pid)};
  if (const auto leader = status_number(pid, "Tgid"); leader && *leader != pid) {
    throw std::runtime_error{
        fmt::format("{} is a thread of process {}; give that pid", pid, *leader)};
  }
  if (*user != ::geteuid()) {
    throw std::runtime_error{fmt::format(
        "process {} belongs to another user (uid {}); run this as that user", pid, *user)};
  }
  if (process->is_zombie() && process->threads <= 1)
    throw std::runtime_error{fmt::format("process {} has ended", pid)};
  return *process;
}

struct PidSubject {
  std::optional<std::uint32_t> rank;
  os::ProcessId process;

  auto operator<=>(const PidSubject&) const = default;
};

// Adds the ranks that `root` has launched, or else `root` itself. `pgrep` also finds a rank's
// workers, so of the `given` pids below it, those that are part of a rank are not added.
void add_subjects(const os::Process& root, const std::vector<os::Process>& tree,
                  const std::set<pid_t>& given, std::set<PidSubject>& subjects) {
  const auto ranks = os::launched_ranks(tree);
  for (const auto& [rank, processes] : ranks) subjects.insert({rank, processes[0].id});
  if (!ranks.empty()) return;
  const std::optional<std::uint32_t> own_rank = os::rank_in_variables(root.id.pid);
  subjects.insert({own_rank, root.id});
  for (const os::Process& process : tree) {
    if (!own_rank && given.contains(process.id.pid)) subjects.insert({std::nullopt, process.id});
  }
}

// The arguments of daemon/helpers/stacks/subjects.h.
std::vector<std::string> subject_words(const std::vector<pid_t>& pids) {
  const std::set<pid_t> given{pids.begin(), pids.end()};
  std::vector<std::vector<os::Process>> trees;
  std::set<pid_t> below_another;
  for (const pid_t pid : given) {
    std::vector<os::Process>& tree = trees.emplace_back(1, own_process(pid));
    for (os::Process& process : os::descendants_of(tree[0].id)) {
      below_another.insert(process.id.pid);
      tree.push_back(std::move(process));
    }
  }
  std::set<PidSubject> subjects;
  for (const std::vector<os::Process>& tree : trees) {
    if (!below_another.contains(tree[0].id.pid)) add_subjects(tree[0], tree, given, subjects);
  }
  std::vector<std::string> words;
  for (const auto& [rank, process] : subjects) {
    words.insert(words.end(), {"--tree", common::rank_label(std::to_string(process.pid), rank),
                               fmt::format("{}.{}", process.pid, process.start_ticks)});
  }
  return words;
}

std::string content_of_descriptor(const common::Fd& file) {
  std::string content;
  std::array<char, 16384> buffer{};
  for (ssize_t size = 1; size != 0 && content.size() < kLargestSampling;) {
    size = ::read(file.get(), buffer.data(), buffer.size());
    if (size < 0 && errno != EINTR) break;
    if (size > 0) content.append(buffer.data(), size);
  }
  return content;
}

// Runs one of tether's helper programs, and returns its stdout. It shares our process group, and
// so gets our Ctrl-C. If we are killed, it finds its pipe closed.
std::string output_of_helper(std::vector<std::string> argv, const std::vector<pid_t>& pids) {
  const std::string name = argv[0];
  argv[0] = common::program_folder() + "/" + name;
  for (std::string& word : subject_words(pids)) argv.push_back(std::move(word));
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) common::throw_errno("cannot make a pipe");
  const common::Fd reader{ends[0]};
  common::Fd writer{ends[1]};
  const common::Fd errors{::memfd_create("errors", MFD_CLOEXEC)};
  if (!errors) common::throw_errno("cannot make a file in memory");
  std::signal(SIGCHLD, SIG_DFL);  // If our caller ignores it, the exit status would be lost.
  const std::optional<pid_t> child =
      common::spawn(argv, {.out = writer.get(), .err = errors.get()});
  if (!child) common::throw_errno("cannot start " + argv[0]);
  writer.reset();
  std::string output = content_of_descriptor(reader);
  int status = 0;
  if (::waitpid(*child, &status, 0) == *child && status == 0) return output;
  ::lseek(errors.get(), 0, SEEK_SET);
  const std::string said = content_of_descriptor(errors);
  throw std::runtime_error{said.empty() ? name + " was killed" : said.substr(0, said.find('\n'))};
}

}  // namespace

Option pid_option() {
  return {"pid", 0, "PID...", "Look at your own processes in place of a TARGET, with no daemon"};
}

std::vector<pid_t> pids_or_target(const Invocation& invocation, const std::string& command) {
  const std::vector<std::string>& operands = invocation.operands;
  if (!invocation.has("pid")) {
    if (operands.size() == 1) return {};
    throw UsageError{
        operands.empty()
            ? command + " needs TARGET or --pid; a TARGET is a group's id or name, or GROUP/TASK"
            : common::in_quotes(operands[1]) + " is one argument too many for " + command};
  }
  std::vector<pid_t> pids;
  for (const std::string& word : invocation.all("pid")) add_pids(word, pids);
  for (const std::string& word : operands) add_pids(word, pids);
  if (pids.empty()) throw UsageError{"--pid needs a process id"};
  return pids;
}

Stacks stacks_of(const std::vector<pid_t>& pids) {
  const Time began = Time::clock::now();
  Stacks taken = detail::parse_stacks(
      output_of_helper({"tether-stacks", "--within", kMillisecondsForStacks}, pids));
  taken.time = began;
  return taken;
}

Profile profile_of(const std::vector<pid_t>& pids, Duration duration) {
  const Time began = Time::clock::now();
  const std::string milliseconds = std::to_string(duration / std::chrono::milliseconds{1});
  Profile taken =
      detail::parse_profile(output_of_helper({"tether-profile", "--for", milliseconds}, pids));
  taken.time = began;
  return taken;
}

}  // namespace tether::cli
