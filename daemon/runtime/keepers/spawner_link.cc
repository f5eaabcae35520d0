#include "daemon/runtime/keepers/spawner_link.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "common/os/process.h"
#include "common/os/socket.h"
#include "daemon/runtime/loop/log.h"

namespace tether::runtime {
namespace {

std::pair<common::Fd, common::Fd> socket_pair(int type) {
  std::array<int, 2> ends{-1, -1};
  const bool made = ::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) == 0;
  std::pair<common::Fd, common::Fd> pair{ends[0], ends[1]};
  // The last descriptors are left for clients and logs, so that a user can still see and stop
  // things.
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t spare = std::min<rlim_t>(64, limit.rlim_cur / 4);
  if (made && static_cast<rlim_t>(ends[0]) + spare < limit.rlim_cur) return pair;
  if (made) errno = EMFILE;
  common::throw_errno(
      fmt::format("the daemon is out of file descriptors (its limit is {})", limit.rlim_cur));
}

}  // namespace

common::Fd SpawnerLink::fork_keeper() {
  auto [ours, theirs] = socket_pair(SOCK_STREAM);
  for (int tries = 0; tries < 2; ++tries) {
    if (!socket_) start();
    if (os::send_message(socket_.get(), "k", theirs.get())) return std::move(ours);
    if (errno == EAGAIN) {
      watch_->when_writable(on_room_);
      return {};
    }
    if (errno != EPIPE && errno != ECONNRESET) break;
    log(LogLevel::warning, "the spawner has died; starting another");
    watch_.reset();
    socket_.reset();
  }
  common::throw_errno("cannot reach the spawner");
}

int SpawnerLink::pid() {
  try {
    if (!socket_) start();
    return pid_;
  } catch (const std::system_error&) {
    return 0;
  }
}

void SpawnerLink::start() {
  auto [ours, theirs] = socket_pair(SOCK_SEQPACKET);
  pid_ = os::spawn_helper({program_, "spawner"}, theirs.get());
  cgroups_.move_to_keepers(pid_);
  socket_ = std::move(ours);
  watch_.emplace(loop_, socket_.get());
}

}  // namespace tether::runtime
