// The connection to a daemon, through which groups are submitted and found.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tether/group.h"
#include "tether/lock.h"
#include "tether/logs.h"
#include "tether/queue.h"
#include "tether/spec.h"
#include "tether/status.h"

#if __has_include("tether/installation.h")
#include "tether/installation.h"
#endif

namespace tether {

namespace detail {
class Membership;
}

// Which calls wait, for as long as it takes, for a daemon that has gone away. Such a call replaces
// a daemon that was killed, but never starts one in place of a daemon that was stopped on purpose.
// Any other call starts a daemon if it may, and else gives up within seconds.
enum class Patience {
  blocking_calls,      // Waiting, following and writing input, once they have reached a daemon.
  after_first_answer,  // Those, and every call once any has been answered.
  always,
};

// PEM files, for a daemon on another host.
struct TlsOptions {
  std::string authority{};  // Who signed the daemon's certificate. Default: $TETHER_TLS_AUTHORITY.
  std::string certificate{};  // The client's. Default: $TETHER_TLS_CERTIFICATE.
  std::string key{};          // Default: $TETHER_TLS_KEY.
};

struct ClientOptions {
  // unix:PATH, or HOST:PORT with `tls`. Default: the first of $TETHER_ADDRESS; the daemon of the
  // folder $TETHER_HOME; the system's daemon, if the caller may use it; the user's own.
  std::string address{};
  // Start the daemon of $TETHER_HOME, or the user's own, when none runs. `tetherd` is looked for
  // beside the running program, then in $PATH, then where it is installed.
  bool start_daemon = true;
  // Use a daemon of this client's own, in a temporary home, in place of any other. It goes, with
  // its home, on stop_daemon(), or once this process has exited and no group is live.
  bool private_daemon = false;
  Patience patience = Patience::blocking_calls;
  // Called, once for each absence, when a call has waited a second for a daemon. It runs on that
  // call's thread, and gets a line that says what is wrong.
  std::function<void(const std::string&)> on_waiting{};
  TlsOptions tls{};
  // Called with a warning from a daemon that this client has started, such as that it is stopping
  // tasks which its database does not list.
  std::function<void(const std::string&)> on_daemon_notice{};
  // Called, once for each daemon, when tasks are given to one that has other Unix groups than the
  // caller, or that may end with another Slurm step. Also called when a submission has
  // created its queue. Default: the line goes to stderr.
  std::function<void(const std::string&)> on_warning{};
};

struct SubmitOptions {
  // Interrupt the group when this process dies.
  bool attached = false;
  // Never rotate away output that has not been delivered (see LogOptions::acknowledge): the task
  // blocks instead, as on a pipe.
  bool hold_output = false;
  // GROUP/TASK. The new group is stopped and paused with that task, which awaits it.
  std::string parent{};
  // While the group is in the history, another submission with this id returns it and starts
  // nothing. At most 128 bytes. Default: a random one, which covers the library's own retries.
  std::string request_id{};
  // The group is one job with at least one item, and waits for more from Group::add_items.
  bool more_items = false;
  // Give each task one pipe for stdout and stderr. That keeps the order of its writes, but nothing
  // tells the two apart any more: a reader of either gets both.
  bool join_streams = false;
  // For a reader with a LogGrouping, which gets nothing of a task before its end. The task never
  // blocks and, if the daemon runs as the same user, its log is rotated only past 64 GiB.
  bool keep_output = false;
};

enum class GroupFilter { all, live, ended };

struct ListOptions {
  GroupFilter filter = GroupFilter::all;
  std::optional<std::size_t> limit{};  // At most so many.
  std::string queue{};                 // Only the groups of this queue.
};

struct RestartChainOptions {
  // Leave the groups that have succeeded, and take only the failed tasks of the others.
  bool failed_only = false;
};

struct ChainLink {
  GroupId id = 0;
  std::optional<GroupId> new_id{};  // Empty if it is left as it is: it is live, or has succeeded.
};

struct ReleaseOptions {
  bool keep = false;  // Withdraw the clean-up, in place of running it.
};

struct StopDaemonOptions {
  // Leave the tasks running for the next daemon. Default: interrupt all groups and wait for them.
  bool keep_tasks = false;
};

// Connects at its first call, and again whenever it must. Copies share one connection, which a
// forked child cannot use.
class Client {
 public:
  Client();
  explicit Client(ClientOptions options);

  // Starts a group, exactly once. Returns when it is on disk.
  Group submit(const GroupSpec& spec, const SubmitOptions& options = {}) const;
  // Starts `task` with the surroundings() of `target`, as a group of its own that never affects the
  // target. It also gets the caller's TERM, and those of its variables that the target lacks.
  Group exec(const Target& target, TaskSpec task, const SubmitOptions& options = {}) const;

  // Brings the live group of the spec's name to that spec, or starts it if there is none. Only the
  // tasks that have changed restart. Returns when that is on disk; Target::wait_ready tells when it
  // has taken effect.
  Plan apply(const GroupSpec& spec, const ApplyOptions& options = {}) const;

  // The handle's first use checks that the group exists.
  Group group(GroupId id) const;
  // By its id in decimal, or by a name. A name means the newest group that has it now, and the
  // handle stays with that group.
  Group group(std::string_view id_or_name) const;
  // GROUP or GROUP/TASK.
  Target target(std::string_view target) const;

  // Summaries, newest first.
  std::vector<GroupStatus> list(const ListOptions& options = {}) const;

  // Submits ended groups again, with all that were to come after them, directly or not. The new
  // groups wait for each other as the old ones did, and are returned in that order.
  std::vector<ChainLink> restart_chain(const std::vector<GroupId>& groups,
                                       const RestartChainOptions& options = {}) const;

  // Changes a queue, or makes it. Returns it as it is afterwards.
  QueueStatus set_queue(std::string_view name, const QueueOptions& options) const;
  // By name.
  std::vector<QueueStatus> queues() const;
  // Begins to stop a queue's live groups, all at once, so that none of them starts meanwhile.
  InterruptedQueue interrupt_queue(std::string_view name, std::string_view reason = {},
                                   const InterruptQueueOptions& options = {}) const;
  // Forgets a queue that has no live group. Returns it as it was.
  QueueStatus remove_queue(std::string_view name) const;

  // The events of all groups.
  void read_events(const EventOptions& options, const EventHandler& handler) const;

  // Runs a resource's clean-up now, and throws if it fails. Fine on one that has been released.
  void release_resource(std::uint64_t id, const ReleaseOptions& options = {}) const;
  // The holders and waiters of the caller's locks, and of the shared ones, in order of asking.
  std::vector<LockStatus> locks() const;

  // unix:PATH or HOST:PORT, whether or not a daemon is there.
  std::string address() const;
  // What a task inherits unless its spec says otherwise: Surroundings::current(), or for a daemon
  // on another host nothing.
  Surroundings default_surroundings() const;
  // Describes the daemon, after starting it if need be, as any call would.
  DaemonStatus start_daemon() const;
  // Empty if none runs. Never starts one.
  std::optional<DaemonStatus> daemon_status() const;
  // Returns when the daemon's process has exited; false if none ran.
  bool stop_daemon(const StopDaemonOptions& options = {}) const;

 private:
  friend class detail::Membership;

  std::shared_ptr<detail::Connection> connection_;
};

}  // namespace tether
