#include "daemon/keeper/claim.h"

#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "common/os/clock.h"
#include "common/os/file_id.h"
#include "common/os/socket.h"
#include "common/unix_socket.h"
#include "daemon/keeper/formats/channel.h"
#include "daemon/keeper/formats/record.h"
#include "daemon/keeper/keeper.h"
#include "daemon/keeper/orphan_cleanup.h"
#include "daemon/keeper/task/output_tail.h"
#include "daemon/keeper/task/record_folder.h"

namespace tether::keeper {
namespace {

// True if the daemon is gone, now or within so many milliseconds.
bool hangs_up(const Channel& daemon, int milliseconds) {
  return common::peer_hangs_up(daemon.fd(), milliseconds);
}

bool receive(Channel& daemon, google::protobuf::MessageLite& message) {
  while (!daemon.take(message)) {
    if (!daemon.is_open()) return false;
    pollfd fd{daemon.fd(), POLLIN};
    ::poll(&fd, 1, -1);
    daemon.fill();
  }
  return true;
}

void answer(Channel& daemon, Report report) {
  report.set_version(kProtocolVersion);
  daemon.send(report);
  while (daemon.has_unsent()) {
    pollfd fd{daemon.fd(), POLLOUT};
    ::poll(&fd, 1, -1);
    daemon.flush();
  }
}

// False if the connection has gone to the keeper that holds the lock, or the daemon has gone.
bool take_lock(const Launch& launch, const Channel& daemon, const common::Fd& record) {
  // The holder may have no socket yet, or none any more.
  for (int pause = 1; ::flock(record.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
       pause = std::min(2 * pause, 500)) {
    const std::optional<Report> holder = read_record(record_name(launch));
    const common::Fd socket{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    if ((holder &&
         os::send_message(socket.get(), kAttachMessage, daemon.fd(), holder->socket_path())) ||
        hangs_up(daemon, pause)) {
      return false;
    }
  }
  return true;
}

// A task from an earlier home at the same path may still be in a cgroup of this name, and its
// keeper is about to kill all that is in there.
void choose_free_cgroup(Launch& launch) {
  if (launch.has_cgroup() && ::access(launch.cgroup().folder().c_str(), F_OK) == 0) {
    launch.mutable_cgroup()->mutable_folder()->append("." + std::to_string(::getpid()));
  }
}

const os::ProcessId& own_id() {
  static const os::ProcessId id{
      ::getpid(), os::find_process(::getpid()).value_or(os::Process{}).id.start_ticks};
  return id;
}

Report new_claim(const Launch& launch) {
  Report claim;
  claim.set_version(kProtocolVersion);
  claim.set_boot_id(os::boot_id());
  claim.mutable_keeper()->set_pid(own_id().pid);
  claim.mutable_keeper()->set_start_ticks(own_id().start_ticks);
  claim.set_spawner_pid(::getppid());
  claim.set_socket_path(launch.socket_path());
  if (launch.has_owner()) claim.set_owner_uid(launch.owner().uid());
  claim.set_cgroup(launch.cgroup().folder());
  claim.set_gone(!launch.may_start());
  return claim;
}

Report conclude(const Launch& launch, const common::Fd& record) {
  Report report = read_record(record_name(launch)).value_or(Report{});
  if (!report.gone()) {
    clean_up_orphans(record_name(launch), report);
    write_record(record.get(), report);
  }
  add_output_tail(launch, report);
  return report;
}

// Answers a launch whose home cannot be entered, for the reason in errno. A clean-up of something
// outside the home still runs, with no record, log, socket or scratch folder.
void serve_without_home(Launch launch, Channel daemon) {
  const int error = errno;
  launch.clear_record_path();
  launch.clear_socket_path();
  launch.clear_scratch_folder();
  Report claim = new_claim(launch);
  const std::string& home = launch.home().folder();
  if (!os::means_missing(error)) {
    claim.set_unavailable("cannot enter " + home + ": " + common::error_text(error));
  } else if (!launch.may_start()) {
    claim.set_lost(true);
  } else if (!launch.home_optional()) {
    claim.mutable_spawn_error()->set_message("the daemon's home " + home +
                                             " has been removed or replaced");
  } else {
    KeeperSocket none;
    Keeper{std::move(launch), std::move(daemon), {}, std::move(claim), none}.run();
    return;
  }
  claim.set_gone(true);
  answer(daemon, claim);
}

// Leaves `connection` open only if another launch may come.
void serve_one(Channel& connection, KeeperSocket& socket) {
  Channel daemon = std::exchange(connection, {});
  Launch launch;
  if (!receive(daemon, launch)) return;
  if (!enter_home(launch)) return serve_without_home(std::move(launch), std::move(daemon));

  common::Fd record = open_record(launch);
  if (record) {
    if (!take_lock(launch, daemon, record)) return;
    struct stat info {};
    if (::fstat(record.get(), &info) != 0 || info.st_size > 0) {
      return answer(daemon, conclude(launch, record));
    }
    // If our daemon has died, the next one may already have dealt with the attempt and forgotten
    // it.
    if (hangs_up(daemon, 0)) return;
  }

  const int open_error = errno;
  choose_free_cgroup(launch);
  Report claim = new_claim(launch);
  errno = open_error;
  if ((!record || !write_record(record.get(), claim)) && !launch.record_optional()) {
    const int error = errno;
    // A record that cannot be opened may still be there, and its keeper with it.
    if (!record && ::access(launch.record_path().c_str(), F_OK) == 0) {
      claim.set_unavailable("cannot open " + launch.record_path() + ": " +
                            common::error_text(error));
    } else if (launch.may_start()) {
      claim.mutable_spawn_error()->set_message("cannot write " + launch.record_path() + ": " +
                                               common::error_text(error));
    }
    claim.set_gone(true);
  }
  if (claim.gone()) return answer(daemon, claim);
  if (!record) launch.clear_record_path();
  connection =
      Keeper{std::move(launch), std::move(daemon), std::move(record), std::move(claim), socket}
          .run();
}

// Commands for the last attempt may still be on their way.
bool await_next(Channel& daemon) {
  Command command;
  while (!daemon.has_unsent() && receive(daemon, command)) {
    if (command.next()) return true;
  }
  return false;
}

}  // namespace

void serve_launch(common::Fd connection) {
  Channel daemon{std::move(connection)};
  own_id();  // Found out now, while the launch may still be waiting for its commit.
  KeeperSocket socket;
  do {
    serve_one(daemon, socket);
  } while (await_next(daemon));
}

}  // namespace tether::keeper
