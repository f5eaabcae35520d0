// Handles to groups and their tasks. They are cheap to copy, may outlive their Client, and do
// nothing when destroyed.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "tether/logs.h"
#include "tether/profile.h"
#include "tether/revision.h"
#include "tether/spec.h"
#include "tether/stacks.h"
#include "tether/status.h"
#include "tether/terminal.h"

namespace tether {

namespace detail {
class Connection;
}

class Group;

struct InterruptOptions {
  // In place of each task's own grace. It can shorten a stop under way, never lengthen it.
  std::optional<Duration> grace{};
  bool force = false;  // Kill now.
};

struct SignalOptions {
  bool all_processes = false;  // Not just the first of each task.
};

struct RestartOptions {
  bool failed_only = false;  // Only the tasks that have ended and did not succeed.
  // The rest is for a new group, and is refused for a live one.
  unsigned max_parallel = 0;  // In place of the old group's. 0: the same.
  bool attached = false;      // These five are as in SubmitOptions.
  bool hold_output = false;
  std::string parent{};
  bool join_streams = false;
  bool keep_output = false;
};

struct AddItemsOptions {
  bool last = false;  // No more will come.
  // With `last`: the input broke off. The group fails when it has run the rest.
  std::string error{};
  bool detach = false;  // With `last`: the group is no longer attached to this process.
  std::optional<unsigned> most_pending{};  // Block until no more tasks than this are pending.
  std::stop_token stop{};
};

struct ItemsAdded {
  std::uint64_t count = 0;  // How many items the batch has.
  bool ended = false;       // The group has ended, and takes no more.
};

// A whole group, one of its tasks, or all the replicas of one.
class Target {
 public:
  Group group() const;

  // The same target, with the ranks of all nodes if its group runs on several. This holds for
  // signal(), read_logs(), stacks() and profile(), and for a group's status(), stored_stacks() and
  // task(). They wait 10 s for a node that does not answer, and then name it.
  Target on_all_nodes() const;

  // Begins to stop it; wait() tells when it is gone. Fine on what has already ended. The reason
  // becomes the message of the cause.
  void interrupt(std::string_view reason = {}, const InterruptOptions& options = {}) const;

  // Blocks until it has ended, and describes its group. A group that failed is no exception.
  // Throws ErrorCode::cancelled when `stop` is triggered.
  GroupStatus wait(std::stop_token stop = {}) const;
  // The same, but empty if `timeout` passes first.
  std::optional<GroupStatus> wait_for(Duration timeout, std::stop_token stop = {}) const;

  // Blocks until its services are ready and its setups have succeeded, or until that is not to be
  // expected: the group or one of those tasks has ended, or one still fails and restarts when its
  // `ready_timeout` has passed. Throws ErrorCode::cancelled when `stop` is triggered.
  ReadyStatus wait_ready(std::stop_token stop = {}) const;

  // For a service that has replicas. With fewer, those with the highest numbers are removed, and
  // the others are not touched. Returns when that is on disk.
  Plan scale(unsigned replicas) const;

  // Signals its running tasks. If the daemon dies during the call, this throws
  // ErrorCode::unavailable, since to try again might deliver the signal twice.
  void signal(int number, const SignalOptions& options = {}) const;

  // In a live group, begins to stop it and start it again, which fails nothing. From a group that
  // has ended, submits it as a new one. Returns the group that it now runs in.
  Group restart(const RestartOptions& options = {}) const;
  // The same, but if `failed_only` finds no task the result is empty, where restart() throws.
  std::optional<Group> restart_if_needed(const RestartOptions& options) const;

  // Hands its output to `handler`, in time order. When following, returns a summary of the group
  // as it was when the target had ended.
  std::optional<GroupStatus> read_logs(const LogOptions& options, const LogHandler& handler) const;

  // Writes to the stdin of a task that has `open_stdin` (for a group, the first such), and blocks
  // until it is taken. `offset` is the number of bytes written before, so that none arrives twice.
  // Returns false if the task takes no more input.
  bool write_input(std::uint64_t offset, std::string_view data, std::stop_token stop = {}) const;
  // Ends the input after `offset` bytes. On a terminal this types the end-of-file character.
  void close_input(std::uint64_t offset, std::stop_token stop = {}) const;

  // Takes the stacks of its processes, and leaves them running.
  Stacks stacks() const;

  // Samples its processes for that long, from 100 ms to an hour, and names the rank that holds the
  // others back. Throws ErrorCode::cancelled when `stop` is triggered.
  Profile profile(Duration duration = std::chrono::seconds{10}, std::stop_token stop = {}) const;

  // Has the daemon clean this up when the group ends and, for a task, before that restarts.
  ResourceStatus add_resource(const Cleanup& cleanup) const;

  // For tasks that run on a terminal.
  void resize_terminal(TerminalSize size) const;
  // Joins the terminal of its one live task that has one, and gives that `size`.
  Terminal attach(std::optional<TerminalSize> size = {}) const;

  // Its variables, free ports and folder: for a group, those that its submitted tasks have in
  // common. The group must be the caller's own, and have started but not ended.
  Surroundings surroundings() const;

 private:
  friend class Group;

  Target(std::shared_ptr<detail::Connection> connection, GroupId id, std::string task);
  std::string wire_name() const;
  std::optional<Group> send_restart(const RestartOptions& options, bool allow_nothing) const;

  std::shared_ptr<detail::Connection> connection_;
  GroupId id_;
  std::string task_;
  bool all_nodes_ = false;
};

class Group : public Target {
 public:
  GroupId id() const { return id_; }

  Group on_all_nodes() const;

  // The task of that name, or all replicas: "rank.2", "rank". Its first use checks that it exists.
  Target task(std::string_view name) const;

  // With all its tasks and resources. Past 1,000 tasks, they are not all seen at the same moment.
  GroupStatus status() const;
  // The same, for a group that is too large to hold: `on_page` gets it again and again, each time
  // with the next tasks, at most 1,000.
  void status_in_pages(const std::function<void(GroupStatus)>& on_page) const;
  // Without them, and so as quick for a large group as for a small one.
  GroupStatus summary() const;
  // The first `limit` of its tasks that are not pending, were not skipped and have not succeeded.
  std::vector<TaskStatus> troubled_tasks(std::size_t limit) const;

  // With only the first `limit` of the tasks that are troubled or have been retried.
  GroupStatus notable_status(std::size_t limit) const;

  // With its troubled tasks, at most 1,000, and what each uses now and has last printed.
  GroupStatus live_status(std::size_t limit) const;

  // Those taken at its last 8 stalls and timeouts, oldest first.
  std::vector<Stacks> stored_stacks() const;

  // Adds a task, unless the group is stopping or has ended. Returns the task's name.
  std::string add(const TaskSpec& task) const;

  // For a batch that was submitted with `more_items`. `offset` is the number of items before these,
  // so that none arrives twice. Returns when they are on disk.
  ItemsAdded add_items(std::uint64_t offset, const std::vector<std::string>& items,
                       const AddItemsOptions& options = {}) const;

  // Freezes every process and the timeouts. Returns once they stand still.
  void pause() const;
  void resume() const;

  // Forgets the group, which must have ended, and has its logs deleted.
  void remove() const;

  void read_events(const EventOptions& options, const EventHandler& handler) const;

 private:
  friend class Client;
  friend class Target;

  Group(std::shared_ptr<detail::Connection> connection, GroupId id);
};

}  // namespace tether
