#include "client/cli/foreground/own_signals.h"

#include <sys/signalfd.h>

namespace tether::cli {
namespace {

bool is_ignored(int signal) {
  struct sigaction action {};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

common::Fd take_over_signals(sigset_t signals) {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (::sigismember(&signals, signal) == 1 && is_ignored(signal)) ::sigdelset(&signals, signal);
  }
  ::sigaddset(&signals, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  common::Fd fd{::signalfd(-1, &signals, SFD_CLOEXEC)};
  if (!fd) common::throw_errno("cannot watch for signals");
  return fd;
}

void take_default_action(int signal) {
  std::signal(signal, SIG_DFL);
  sigset_t only;
  ::sigemptyset(&only);
  ::sigaddset(&only, signal);
  ::raise(signal);
  ::pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  ::pthread_sigmask(SIG_BLOCK, &only, nullptr);
}

}  // namespace tether::cli
