#include "daemon/keeper/warden.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <thread>

#include "common/os/clock.h"
#include "common/os/process.h"

namespace tether::keeper {
namespace {

using namespace std::chrono_literals;

// The warden gives up on a daemon that keeps dying soon after it starts; any client can still start
// one. A crash is likely to repeat itself, and SIGKILL is someone else's doing, so they have
// separate limits.
constexpr auto kHealthyLife = 60s;
constexpr int kMostCrashes = 5;
constexpr int kMostKills = 500;

bool dies_while_needed(const common::Fd& pipe) {
  char last = kNeeded;
  std::array<char, 256> said{};
  for (ssize_t got = 0; (got = ::read(pipe.get(), said.data(), said.size())) > 0;) {
    last = said[static_cast<std::size_t>(got) - 1];
  }
  return last == kNeeded;
}

bool was_killed(pid_t pid) {
  int status = 0;
  return ::waitpid(pid, &status, 0) == pid && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

}  // namespace

void run_warden(common::Fd pipe, const std::vector<std::string>& command) {
  ::prctl(PR_SET_NAME, "tether-warden");
  if (!dies_while_needed(pipe)) return;
  for (int crashes = 0, kills = 0; crashes < kMostCrashes && kills < kMostKills;) {
    std::this_thread::sleep_for(crashes * crashes * 200ms);
    const auto born = os::monotonic_now();
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return;
    pipe.reset(ends[0]);
    try {
      const pid_t pid = os::spawn_helper(command, common::Fd{ends[1]}.get());
      if (!dies_while_needed(pipe)) return;
      ++(was_killed(pid) ? kills : crashes);
    } catch (const std::system_error&) {
      ++crashes;
    }
    if (os::monotonic_now() - born > kHealthyLife) crashes = kills = 0;
  }
}

}  // namespace tether::keeper
