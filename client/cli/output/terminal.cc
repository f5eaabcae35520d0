#include "client/cli/output/terminal.h"

#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "common/variables.h"

namespace tether::cli {
namespace {

// A signal handler must reach these.
termios saved_mode;
std::atomic<bool> is_raw = false;

void restore() {
  if (!is_raw.exchange(false)) return;
  // Should we be in the background by now, SIGTTOU would stop us here.
  sigset_t blocked;
  sigset_t before;
  ::sigemptyset(&blocked);
  ::sigaddset(&blocked, SIGTTOU);
  ::pthread_sigmask(SIG_BLOCK, &blocked, &before);
  ::tcsetattr(STDIN_FILENO, TCSANOW, &saved_mode);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void restore_on_fatal_signals() {
  struct sigaction action {};
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  action.sa_handler = [](int signal) {
    restore();
    ::raise(signal);
  };
  for (const int signal : {SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGALRM,
                           SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGIO, SIGPWR, SIGSYS}) {
    struct sigaction current {};
    if (::sigaction(signal, nullptr, &current) == 0 && current.sa_handler == SIG_DFL) {
      ::sigaction(signal, &action, nullptr);
    }
  }
}

void set_raw_mode(bool returns_at_newlines) {
  termios raw = saved_mode;
  ::cfmakeraw(&raw);
  if (returns_at_newlines) raw.c_oflag = saved_mode.c_oflag;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

}  // namespace

std::optional<TerminalSize> terminal_size() {
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO}) {
    if (winsize size{}; ::ioctl(fd, TIOCGWINSZ, &size) == 0) {
      return TerminalSize{.rows = size.ws_row, .columns = size.ws_col};
    }
  }
  return std::nullopt;
}

std::optional<TerminalSize> addressable_terminal_size() {
  const std::optional<TerminalSize> size = terminal_size();
  const bool is_known = size && size->rows > 0 && size->columns > 0;
  return is_known && common::variable("TERM") != "dumb" ? size : std::nullopt;
}

void RawTerminal::enter() {
  const std::lock_guard lock{mutex_};
  // In the background, tcdrain stops us until we are in the foreground. By then the shell has
  // undone its own terminal mode, so we do not save that by mistake.
  if (closed_ || is_raw || ::tcdrain(STDIN_FILENO) != 0) return;
  if (::tcgetattr(STDIN_FILENO, &saved_mode) != 0) return;
  restore_on_fatal_signals();
  is_raw = true;
  set_raw_mode(returns_at_newlines_);
}

void RawTerminal::return_at_newlines() {
  const std::lock_guard lock{mutex_};
  returns_at_newlines_ = true;
  if (is_raw) set_raw_mode(true);
}

void RawTerminal::leave() {
  const std::lock_guard lock{mutex_};
  restore();
}

void RawTerminal::close() {
  const std::lock_guard lock{mutex_};
  closed_ = true;
  restore();
}

}  // namespace tether::cli
