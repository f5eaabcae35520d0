#include "daemon/keeper/spawner.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <thread>
#include <unordered_set>

#include "common/os/clock.h"
#include "common/os/process.h"
#include "common/os/process_handle.h"
#include "common/os/socket.h"
#include "daemon/keeper/claim.h"
#include "daemon/keeper/formats/channel.h"
#include "daemon/keeper/formats/keeper.pb.h"
#include "daemon/keeper/task/confinement.h"

namespace tether::keeper {
namespace {

using namespace std::chrono_literals;
using Keepers = std::unordered_set<pid_t>;

// Any child that is no keeper was adopted from one that was killed. Returns whether there was any.
bool kill_adopted(const Keepers& keepers) {
  bool any = false;
  for (const pid_t pid : os::children_of(::getpid())) {
    if (keepers.contains(pid)) continue;
    any = true;
    const std::optional<os::Process> child = os::find_process(pid);
    const auto below = child ? os::descendants_of(child->id) : std::vector<os::Process>{};
    ::kill(pid, SIGKILL);
    for (const os::Process& process : below) os::send_signal(process.id, SIGKILL);
    ::waitpid(pid, nullptr, WNOHANG | __WALL);
  }
  return any;
}

void reap(Keepers& keepers) {
  while (true) {
    siginfo_t child{};
    if (::waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) return;
    if (child.si_pid == 0) return;
    // The keeper is not reaped yet, because clean_up_orphans() waits for as long as it exists.
    if (child.si_code != CLD_EXITED || child.si_status != 0) {
      const auto give_up = os::monotonic_now() + 5s;
      while (kill_adopted(keepers) && os::monotonic_now() < give_up) {
        std::this_thread::sleep_for(1ms);
      }
    }
    ::waitpid(child.si_pid, nullptr, WNOHANG | __WALL);
    keepers.erase(child.si_pid);
  }
}

void refuse(common::Fd connection, int error) {
  Report report;
  report.set_version(kProtocolVersion);
  report.set_unavailable(std::string{error == EAGAIN
                                         ? "cannot fork, as the limit on processes is reached: "
                                         : "cannot fork: "} +
                         common::error_text(error));
  Channel{std::move(connection)}.send(report);
}

// Returns a connection in each keeper, and nothing in the spawner itself.
common::Fd fork_keepers(common::Fd daemon) {
  sigset_t child;
  ::sigemptyset(&child);
  ::sigaddset(&child, SIGCHLD);
  const common::Fd signals{::signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK)};
  if (!signals) common::throw_errno("signalfd");
  // Not freed in a keeper, which would copy every page of it to do so.
  static auto& keepers = *new Keepers;
  while (daemon || !keepers.empty()) {
    std::array<pollfd, 2> fds{{{signals.get(), POLLIN}, {daemon.get(), POLLIN}}};
    ::poll(fds.data(), fds.size(), -1);
    if (signalfd_siginfo ignored{};
        fds[0].revents != 0 && ::read(signals.get(), &ignored, sizeof ignored) > 0) {
      reap(keepers);
    }
    if (fds[1].revents == 0) continue;
    std::optional<os::Message> message = os::receive_message(daemon.get());
    if (message ? message->data.empty() : errno != EAGAIN) daemon.reset();
    if (!message || message->passed.empty()) continue;
    // Not sooner, since the daemon moves us to the keepers' cgroup after it has started us.
    Confinement::look_around();
    // There are no threads, so the C library has no locks to reset, and its pages stay shared.
    const pid_t pid = ::_Fork();
    if (pid == 0) return std::move(message->passed[0]);
    if (pid > 0) keepers.insert(pid);
    if (pid < 0) refuse(std::move(message->passed[0]), errno);
  }
  return {};
}

}  // namespace

void run_spawner(common::Fd daemon) {
  ::prctl(PR_SET_NAME, "tether-spawner");
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  // These are found out once, for all keepers.
  os::boot_id();
  os::has_pidfds();
  os::lists_children();
  if (common::Fd connection = fork_keepers(std::move(daemon))) {
    ::prctl(PR_SET_NAME, "tether-keeper");
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    serve_launch(std::move(connection));
  }
}

}  // namespace tether::keeper
