#include "client/cli/foreground/locked_command.h"

#include <fmt/format.h>

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "client/cli/args/command.h"
#include "client/cli/output/console.h"
#include "common/os/process.h"
#include "common/text.h"
#include "common/user_signals.h"

namespace tether::cli {
namespace {

constexpr std::array kStopSignals{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
constexpr int kExitCannotExecute = 126;
constexpr int kExitNotFound = 127;
constexpr int kExitBySignal = 128;
// A keeper, or Slurm, signals processes one by one. This is how long we wait for our own copy.
constexpr timespec kSenderLag{.tv_nsec = 200'000'000};

// From the member to the watcher. The answer, at the very end, is the command's wait status.
struct WatcherRequest {
  std::uint64_t fence = 0;  // Start the command.
  int signal = 0;           // Or else, the member has got this signal,
  pid_t sender = 0;         // from this process,
  bool from_terminal = false;
};

template <typename Message>
void send(int channel, const Message& message) {
  ::send(channel, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

// Empty when the other end has closed.
template <typename Message>
std::optional<Message> receive(int channel) {
  Message message{};
  const ssize_t size = TEMP_FAILURE_RETRY(::recv(channel, &message, sizeof message, 0));
  return size == sizeof message ? std::optional{message} : std::nullopt;
}

sigset_t set_of(int signal) {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, signal);
  return signals;
}

// A daemon that was started on demand from below us is adopted like any orphan, and so are its
// keepers. They serve others too, so they are neither awaited nor killed.
bool belongs_to_daemon(pid_t pid) {
  using namespace std::string_view_literals;
  const std::string line = common::read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("");
  const std::string_view program{line.c_str()};
  return program.ends_with("/tether-keeper") ||
         (program.ends_with("/tetherd") && line.find("\0--on-demand\0"sv) != std::string::npos);
}

// Every process of the command is one of these or below one, since we are their subreaper.
std::vector<pid_t> own_children(const std::vector<pid_t>& spared = {}) {
  std::vector<pid_t> children = os::children_of(::getpid());
  std::erase_if(children, [&](pid_t child) {
    return std::ranges::count(spared, child) > 0 || belongs_to_daemon(child);
  });
  return children;
}

// A child's pid cannot be reused until we reap it, so it is safe to signal. Its own children become
// ours when it dies, and the next round kills them.
void kill_all(const std::vector<pid_t>& spared = {}) {
  for (std::vector<pid_t> children; !(children = own_children(spared)).empty();) {
    for (const pid_t child : children) ::kill(child, SIGKILL);
    for (const pid_t child : children) TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  }
}

void signal_all(int signal) {
  std::vector<os::Process> found;
  for (const pid_t child : own_children()) {
    const std::optional<os::Process> top = os::find_process_even_if_hidden(child);
    if (!top) continue;
    found.push_back(*top);
    for (os::Process& below : os::descendants_of(top->id)) found.push_back(std::move(below));
  }
  for (const os::Process& process : found) {
    if (!belongs_to_daemon(process.id.pid)) os::send_signal(process.id, signal);
  }
}

// The signal mask and the SIGCHLD handler that we started with, which the command must get too.
struct SignalSetup {
  sigset_t mask{};
  sighandler_t on_child = SIG_DFL;
};

// The main loop of the watcher process, which has all signals blocked.
class Watcher {
 public:
  Watcher(int channel, const std::vector<std::string>& command, const SignalSetup& caller_signals)
      : channel_(channel), command_(command), caller_signals_(caller_signals) {}

  void run() {
    const sigset_t on_child = set_of(SIGCHLD);
    const common::Fd child_exits{::signalfd(-1, &on_child, SFD_CLOEXEC | SFD_NONBLOCK)};
    if (!child_exits) common::throw_errno("cannot watch for signals");
    while (!status_ || !own_children().empty()) {
      std::array<pollfd, 2> watched{
          {{.fd = channel_, .events = POLLIN}, {.fd = child_exits.get(), .events = POLLIN}}};
      ::poll(watched.data(), watched.size(), -1);
      if (watched[0].revents != 0) {
        const std::optional<WatcherRequest> request = receive<WatcherRequest>(channel_);
        if (!request) return kill_all();
        request->signal != 0 ? pass_signal(*request) : start(request->fence);
      }
      for (signalfd_siginfo info; ::read(child_exits.get(), &info, sizeof info) > 0;) {
      }
      reap();
    }
    send(channel_, *status_);
  }

 private:
  void start(std::uint64_t fence) {
    const pid_t parent = ::getpid();
    first_ = ::fork();
    if (first_ < 0) common::throw_errno("cannot start " + common::in_quotes(command_[0]));
    if (first_ == 0) become_command(fence, parent);
    // The command stays in the caller's process group. We leave it, to survive a SIGKILL to it.
    ::setsid();
  }

  [[noreturn]] void become_command(std::uint64_t fence, pid_t parent) const {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) ::_exit(kExitOwnFailure);
    ::setenv("TETHER_FENCE", std::to_string(fence).c_str(), 1);
    std::signal(SIGCHLD, caller_signals_.on_child);
    ::sigprocmask(SIG_SETMASK, &caller_signals_.mask, nullptr);
    ::execvp(command_[0].c_str(), os::c_strings(command_).data());
    const int error = errno;
    say("cannot run " + common::in_quotes(command_[0]) + ": " + common::error_text(error));
    ::_exit(error == ENOENT ? kExitNotFound : kExitCannotExecute);
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid == first_ && !status_) status_ = status;
    }
  }

  // Many programs take a second signal to mean "quit at once". So a signal is not passed on if the
  // command has already got it from the terminal, or from a sender that went through all processes.
  void pass_signal(const WatcherRequest& request) {
    if (first_ == 0) {
      status_ = W_EXITCODE(0, request.signal);
      return;
    }
    if (request.from_terminal && !status_) return;
    const sigset_t same = set_of(request.signal);
    const bool is_for_first = common::is_user_signal(request.signal);
    if ((is_for_first || belongs_to_daemon(request.sender)) &&
        ::sigtimedwait(&same, nullptr, &kSenderLag) > 0) {
      return;
    }
    if (!is_for_first) return signal_all(request.signal);
    if (!status_) ::kill(first_, request.signal);
  }

  const int channel_;
  const std::vector<std::string>& command_;
  const SignalSetup caller_signals_;
  pid_t first_ = 0;
  std::optional<int> status_;
};

[[noreturn]] void run_watcher(int channel, const std::vector<std::string>& command,
                              const SignalSetup& caller_signals) {
  ::prctl(PR_SET_NAME, "tether-lock");
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  try {
    Watcher{channel, command, caller_signals}.run();
  } catch (const std::exception& error) {
    say(error.what());
    kill_all();
    send(channel, W_EXITCODE(kExitOwnFailure, 0));
  }
  ::_exit(0);
}

// For the member's signal handler.
std::atomic<int> signal_channel = -1;
std::atomic<std::uint32_t> signals_seen = 0;

void on_signal(int signal, siginfo_t* info, void* /*context*/) {
  const int error = errno;
  if (signal <= SIGTERM) signals_seen |= 1U << signal;
  // The terminal signals the whole process group, except that a hang-up is for the session's
  // leader.
  const bool from_terminal = info->si_code == SI_KERNEL && !common::is_user_signal(signal) &&
                             (signal != SIGHUP || ::getsid(0) != ::getpid());
  send(signal_channel,
       WatcherRequest{.signal = signal, .sender = info->si_pid, .from_terminal = from_terminal});
  errno = error;
}

void pass_signals_to(int channel) {
  signal_channel = channel;
  for (int signal = 1; signal < NSIG; ++signal) {
    if (std::ranges::count(kStopSignals, signal) == 0 && !common::is_user_signal(signal)) continue;
    struct sigaction action {};
    ::sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    ::sigaction(signal, &action, nullptr);
  }
}

}  // namespace

LockedCommand::LockedCommand(const std::vector<std::string>& command)
    : inherited_children_(os::children_of(::getpid())) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    common::throw_errno("cannot make a socket");
  }
  channel_.reset(ends[0]);
  const common::Fd theirs{ends[1]};

  SignalSetup caller_signals{.on_child = std::signal(SIGCHLD, SIG_DFL)};
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, &caller_signals.mask);
  pid_ = ::fork();
  if (pid_ == 0) {
    channel_.reset();
    run_watcher(theirs.get(), command, caller_signals);
  }
  ::sigprocmask(SIG_SETMASK, &caller_signals.mask, nullptr);
  if (pid_ < 0) common::throw_errno("cannot fork");
}

LockedCommand::~LockedCommand() { await_exit(); }

void LockedCommand::await_exit() {
  if (pid_ == 0) return;
  ::shutdown(channel_.get(), SHUT_WR);
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
  pid_ = 0;
}

std::optional<int> LockedCommand::run(std::uint64_t fence, const std::stop_token& lost) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  pass_signals_to(channel_.get());
  const std::stop_callback give_up{lost, [this] { ::shutdown(channel_.get(), SHUT_WR); }};
  send(channel_.get(), WatcherRequest{.fence = fence});
  const std::optional<int> status = receive<int>(channel_.get());
  await_exit();
  if (!status) kill_all(inherited_children_);
  return status;
}

int LockedCommand::pass_on(int status) {
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  const int signal = WTERMSIG(status);
  // SIGQUIT would leave a core file of ours beside the command's.
  if (signal <= SIGTERM && signal != SIGQUIT && (signals_seen & 1U << signal) != 0) {
    std::signal(signal, SIG_DFL);
    ::raise(signal);
  }
  return kExitBySignal + signal;
}

}  // namespace tether::cli
