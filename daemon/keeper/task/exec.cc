#include "daemon/keeper/task/exec.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <vector>

#include "common/fd.h"
#include "common/os/process.h"
#include "common/signals.h"
#include "common/text.h"
#include "daemon/keeper/task/owner.h"

namespace tether::keeper {
namespace {

using common::in_quotes;

constexpr std::string_view kDefaultPath = "/usr/local/bin:/usr/bin:/bin";

enum class Step { none, fork, cgroup, stdio, user, folder, exec };

using Limits = std::array<rlimit, RLIM_NLIMITS>;

// All that the child needs, made beforehand: it shares our memory, so it must not allocate.
struct Plan {
  const Launch& launch;
  ChildStdio stdio;
  int cgroup = -1;
  const Limits& inherited_limits;
  pid_t spawner = ::getppid();
  std::vector<std::string> candidates;
  std::vector<char*> argv;  // After a spare place, for running a script through the shell.
  std::vector<char*> environment;

  // The child's answer.
  Step failed = Step::none;
  int error = 0;
  const std::string* culprit = nullptr;  // The file that is there but would not run.
};

std::string_view search_path(const Launch& launch) {
  for (const std::string& entry : launch.environment()) {
    if (entry.starts_with("PATH=")) return std::string_view{entry}.substr(5);
  }
  return kDefaultPath;
}

std::vector<std::string> candidates_for(const Launch& launch) {
  const std::string& program = launch.argv(0);
  if (program.find('/') != std::string::npos) return {program};
  std::vector<std::string> candidates;
  const std::string_view path = search_path(launch);
  for (std::size_t at = 0; at <= path.size() && !program.empty();) {
    const std::string_view folder = path.substr(at, path.find(':', at) - at);
    candidates.push_back(std::string{folder.empty() ? "." : folder} + "/" + program);
    at += folder.size() + 1;
  }
  return candidates;
}

const Limits& own_limits() {
  static const Limits limits = [] {
    Limits found{};
    for (unsigned i = 0; i < found.size(); ++i)
      ::getrlimit(static_cast<__rlimit_resource>(i), &found[i]);
    return found;
  }();
  return limits;
}

void apply_limits(const Launch& launch, const Limits& inherited) {
  for (const Limit& wanted : launch.limits()) {
    if (wanted.resource() >= inherited.size()) continue;
    const auto resource = static_cast<__rlimit_resource>(wanted.resource());
    rlimit limit{.rlim_cur = std::min(wanted.soft(), wanted.hard()), .rlim_max = wanted.hard()};
    const rlimit& ours = inherited[resource];
    if (limit.rlim_cur == ours.rlim_cur && limit.rlim_max == ours.rlim_max) continue;
    if (::setrlimit(resource, &limit) == 0) continue;
    limit = {std::min(limit.rlim_cur, ours.rlim_max), std::min(limit.rlim_max, ours.rlim_max)};
    ::setrlimit(resource, &limit);
  }
}

void apply_scheduling(const Launch& launch) {
  if (launch.has_nice()) ::setpriority(PRIO_PROCESS, 0, launch.nice());
  std::array<cpu_set_t, 8> cpus{};
  if (launch.cpu_affinity().empty()) std::memset(cpus.data(), 0xff, sizeof cpus);
  for (const std::uint32_t cpu : launch.cpu_affinity()) CPU_SET_S(cpu, sizeof cpus, cpus.data());
  ::sched_setaffinity(0, sizeof cpus, cpus.data());
}

// A shell runs a text file that has no #! line as a script, and so does execvp(3).
bool is_text_file(const char* path) {
  std::array<char, 256> head{};
  const common::Fd fd{::open(path, O_RDONLY | O_CLOEXEC)};
  const ssize_t size = ::read(fd.get(), head.data(), head.size());
  return size >= 0 && std::memchr(head.data(), 0, static_cast<std::size_t>(size)) == nullptr;
}

void try_candidates(Plan& plan) {
  plan.error = ENOENT;
  for (const std::string& path : plan.candidates) {
    const bool searching = path != plan.launch.argv(0);
    struct stat info {};
    const bool exists = ::stat(path.c_str(), &info) == 0;
    if (searching && (!exists || S_ISDIR(info.st_mode))) continue;
    ::execve(path.c_str(), &plan.argv[1], plan.environment.data());
    const int error = errno;
    if (error == ENOEXEC && is_text_file(path.c_str())) {
      plan.argv[0] = const_cast<char*>("/bin/sh");
      plan.argv[1] = const_cast<char*>(path.c_str());
      ::execve(plan.argv[0], plan.argv.data(), plan.environment.data());
    }
    if (!exists && error == ENOENT) continue;
    if (plan.culprit == nullptr) {
      plan.culprit = &path;
      plan.error = error;
    }
    if (error != EACCES) return;
  }
}

Step set_up_and_exec(Plan& plan) {
  const Launch& launch = plan.launch;
  ::setsid();
  if (plan.cgroup >= 0 && ::write(plan.cgroup, "0", 1) != 1) {
    plan.error = errno;
    return Step::cgroup;
  }
  if (::dup2(plan.stdio.in, 0) < 0 || ::dup2(plan.stdio.out, 1) < 0 ||
      ::dup2(plan.stdio.err, 2) < 0 || (launch.has_terminal() && ::ioctl(1, TIOCSCTTY, 0) != 0)) {
    plan.error = errno;
    return Step::stdio;
  }
  // Before the limits and nice, too, so that those are no more than the owner could take.
  if (!become_owner(launch)) {
    plan.error = errno;
    return Step::user;
  }
  if (::chdir(launch.cwd().c_str()) != 0) {
    plan.error = errno;
    return Step::folder;
  }
  // Under Yama only an ancestor may trace a process. This admits whoever takes stacks.
  ::prctl(PR_SET_PTRACER, plan.spawner, 0, 0, 0);
  ::umask(launch.umask());
  apply_scheduling(launch);
  apply_limits(launch, plan.inherited_limits);
  // posix_spawn(3) leaves the C library's two private signals ignored, and sigaction(3) will not
  // touch them. No other signal is ignored or handled here, only blocked.
  const std::array<std::uint64_t, 4> default_action{};
  for (const int signal : {32, 33}) {
    ::syscall(SYS_rt_sigaction, signal, default_action.data(), nullptr, common::kHighestSignal / 8);
  }
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  try_candidates(plan);
  return Step::exec;
}

// vfork(2) saves copying page tables, and lets the child answer through `plan`.
[[gnu::noinline]] pid_t fork_and_exec(Plan& plan) {
  const pid_t pid = ::vfork();
  if (pid == 0) {
    plan.failed = set_up_and_exec(plan);
    ::_exit(127);
  }
  if (pid < 0) {
    plan.failed = Step::fork;
    plan.error = errno;
  }
  return pid;
}

std::string interpreter_of(const std::string& path) {
  const std::string head = common::read_file(path, 256).value_or("");
  const std::size_t start = head.find_first_not_of(" \t", 2);
  if (!head.starts_with("#!") || start == std::string::npos) return "";
  return head.substr(start, head.find_first_of(" \t\n", start) - start);
}

std::string why_it_would_not_run(const std::string& path, int error) {
  struct stat info {};
  const bool exists = ::stat(path.c_str(), &info) == 0;
  // To open anything else, such as a pipe, may block.
  const std::string interpreter = S_ISREG(info.st_mode) ? interpreter_of(path) : "";
  if (error == ENOENT && interpreter.empty()) return "the loader that it asks for does not exist";
  if (error == ENOENT) {
    return "its interpreter " + in_quotes(interpreter) + " does not exist" +
           (interpreter.ends_with('\r') ? "; the script has Windows line endings" : "");
  }
  if (error == EACCES && exists && S_ISDIR(info.st_mode)) return "it is a folder";
  if (error == EACCES && exists && !S_ISREG(info.st_mode)) return "it is not a regular file";
  if (error == EACCES && exists && ::euidaccess(path.c_str(), X_OK) != 0) {
    return "it is not executable (permission denied); try chmod +x";
  }
  if (error == EACCES && !interpreter.empty()) {
    return "its interpreter " + in_quotes(interpreter) + " is not executable";
  }
  if (error == ENOEXEC) return "it is neither a script nor a program for this machine";
  return common::error_text(error);
}

SpawnError exec_error(const Plan& plan) {
  const AsOwner as_owner{plan.launch};
  if (!as_owner) return SpawnError{"cannot run it: " + common::error_text(plan.error)};
  const std::string& program = plan.launch.argv(0);
  if (plan.culprit != nullptr) {
    const std::string& path = *plan.culprit;
    const std::string full = path.starts_with('/') ? path : plan.launch.cwd() + "/" + path;
    return SpawnError{"cannot run " + in_quotes(path) + ": " +
                      why_it_would_not_run(full, plan.error)};
  }
  std::string message = "program " + in_quotes(program) + " not found";
  if (program.find('/') == std::string::npos) {
    message += " in PATH";
  } else if (!program.starts_with('/')) {
    message += " in " + in_quotes(plan.launch.cwd());
  }
  if (program.find(' ') != std::string::npos) {
    message += "; no shell reads the command, so give each argument apart, or use sh -c";
  }
  return SpawnError{message, true};
}

}  // namespace

void fail_spawn(const std::string& what) {
  throw SpawnError{what + ": " + common::error_text(errno)};
}

pid_t start_first_process(const Launch& launch, ChildStdio stdio, int cgroup) {
  if (launch.argv().empty()) throw SpawnError{"there is no command"};
  Plan plan{.launch = launch,
            .stdio = stdio,
            .cgroup = cgroup,
            .inherited_limits = own_limits(),
            .candidates = candidates_for(launch),
            .argv = os::c_strings(launch.argv()),
            .environment = os::c_strings(launch.environment())};
  plan.argv.insert(plan.argv.begin(), nullptr);

  const pid_t pid = fork_and_exec(plan);
  if (pid > 0 && plan.failed != Step::none) ::waitpid(pid, nullptr, 0);
  errno = plan.error;
  switch (plan.failed) {
    case Step::none:
      break;
    case Step::fork:
      fail_spawn(errno == EAGAIN ? "cannot fork, as the limit on processes is reached"
                                 : "cannot fork");
    case Step::cgroup:
      fail_spawn("cannot enter the cgroup " + launch.cgroup().folder());
    case Step::stdio:
      fail_spawn("cannot set up its input and output");
    case Step::user:
      fail_spawn("cannot become its user");
    case Step::folder:
      fail_spawn("cannot enter the folder " + in_quotes(launch.cwd()));
    case Step::exec:
      throw exec_error(plan);
  }
  return pid;
}

}  // namespace tether::keeper
