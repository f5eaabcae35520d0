// tether-keeper: the small processes that outlive a daemon. tetherd starts it with a connection as
// descriptor 3, as the spawner (from which keepers are forked) or as the warden.

#include <fcntl.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include "common/os/process.h"
#include "daemon/keeper/spawner.h"
#include "daemon/keeper/warden.h"

namespace {

// Keeps a systemd unit, and so its cgroup, in being. The death of this process kills every task.
[[noreturn]] void hold() {
  ::prctl(PR_SET_NAME, "tether-tasks");
  sigset_t all;
  ::sigfillset(&all);
  for (;;) ::sigsuspend(&all);
}

}  // namespace

int main(int argc, char** argv) try {
  using namespace tether;
  const std::vector<std::string> args(argv + 1, argv + argc);
  const bool is_spawner = !args.empty() && args[0] == "spawner";
  const bool is_warden = args.size() > 1 && args[0] == "warden";
  if (args == std::vector<std::string>{"hold"}) hold();
  if (!(is_spawner || is_warden) || ::fcntl(os::kPassedFd, F_SETFD, FD_CLOEXEC) != 0) {
    std::fputs("tether-keeper is run by tetherd, not by hand\n", stderr);
    return 2;
  }
  // These processes end when their work does. A stray SIGTERM would cost a task's outcome.
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);

  common::Fd daemon{os::kPassedFd};
  if (is_spawner) {
    keeper::run_spawner(std::move(daemon));
  } else {
    keeper::run_warden(std::move(daemon), {args.begin() + 1, args.end()});
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tether-keeper: %s\n", error.what());
  return 1;
}
