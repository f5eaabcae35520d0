// The signals that mean nothing to tether, and that users and schedulers send to tell a task
// something, such as to save its work. Slurm may send one to every process of a step.
#pragma once

#include <csignal>

namespace tether::common {

inline bool is_user_signal(int signal) {
  return signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGALRM || signal == SIGURG ||
         signal == SIGXCPU || signal == SIGPWR || (signal >= SIGRTMIN && signal <= SIGRTMAX);
}

inline sigset_t user_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (int signal = 1; signal < NSIG; ++signal) {
    if (is_user_signal(signal)) ::sigaddset(&signals, signal);
  }
  return signals;
}

// For tether's own programs. What they start with spawn() gets the defaults again.
inline void ignore_user_signals() {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (is_user_signal(signal)) std::signal(signal, SIG_IGN);
  }
}

}  // namespace tether::common
