// A process's place in a group: it hears of the group's stop, and can hold resources and locks.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "tether/client.h"
#include "tether/error.h"
#include "tether/lock.h"
#include "tether/resource.h"

namespace tether {

// The member has been told to stop. Its code() is ErrorCode::stopped.
class Stopped : public Error {
 public:
  explicit Stopped(Cause cause);

  // The group's real cause as far as it is known. Its kind is `interrupt` if nothing has failed.
  const Cause& cause() const noexcept { return *cause_; }

 private:
  std::shared_ptr<const Cause> cause_;  // So that copying cannot throw.
};

struct MemberOptions {
  std::string name{};  // For people. At most 128 bytes. Default: the process's name.
  // Another process of this user. The member counts as dead only when that one is too.
  int stand_in_pid = 0;
};

struct FailOptions {
  bool out_of_memory = false;  // The cause's kind is `oom`, not `reported`.
};

// A member lasts until it leaves or its process dies. A restart of the daemon takes nothing from
// it, and a call that needs the daemon waits for the next one.
//
// A forked child is no member: there, leave(), release() and all destructors do nothing, and the
// other calls throw.
class Member {
 public:
  // Joins the task that this process was started in. Throws outside tether.
  static Member join(const MemberOptions& options = {});
  // The same, but empty outside tether.
  static std::optional<Member> try_join(const MemberOptions& options = {});
  // Joins a live group, by id or name, from outside. The process is never signalled, and to die
  // without having left fails the group.
  static Member join(const Client& client, std::string_view group,
                     const MemberOptions& options = {});
  // The same for a new group, which needs no task and lasts at least until this member leaves.
  static Member open(const Client& client, std::string_view name,
                     const MemberOptions& options = {});
  static Member open(const Client& client, const GroupSpec& spec,
                     const MemberOptions& options = {});
  // A member of no group, for locks alone.
  static Member without_group(const Client& client, const MemberOptions& options = {});

  Member(Member&& other) noexcept = default;
  Member& operator=(Member&& other) noexcept;
  ~Member();  // Calls leave().

  // Triggers the stop token, joins the threads, waits for callbacks that a stop has claimed,
  // withdraws the others, and frees the locks. Other resources stay with the group. A task that is
  // stopping gets its signal once its members have left. From a callback or from one of the
  // member's own threads, this returns at once and the rest follows. Fine to call twice.
  void leave() noexcept;

  std::uint64_t id() const;
  Group group() const;              // Throws if it has none.
  const std::string& task() const;  // Empty for a member from outside.

  // ---- The stop

  std::stop_token stop_token() const;
  // Empty until the stop. The cause may be corrected afterwards; these give the latest.
  std::optional<Cause> cause() const;
  Cause wait() const;
  std::optional<Cause> wait_for(Duration timeout) const;
  void throw_if_stopped() const;  // Throws Stopped.

  // Fails the member's task or, from outside, its group. What is past 4,096 bytes is cut off.
  void fail(std::string_view message, const FailOptions& options = {}) const;

  // Runs `body` on a thread of its own, which leave() joins. An exception that escapes it, other
  // than Stopped, goes to fail(), and std::bad_alloc as out of memory. Throws Stopped after the
  // stop.
  void spawn(std::string_view name, std::function<void(std::stop_token)> body) const;

  // ---- Signs of life

  // For `heartbeat` and `stall`. It never blocks, and is cheap enough for a tight loop.
  void beat() const;
  // These two describe the member's task, so they do nothing for a member from outside.
  void ready() const;
  void set_status(std::string_view text) const;

  // ---- Resources. Each of these throws Stopped if the group is stopping, and
  // ErrorCode::already_exists if a live resource of the group has the name.

  // On the stop, and before the process gets a signal, callbacks run once each, newest first, on
  // threads of the library. If one exceeds its share of the time, the next starts while it runs.
  [[nodiscard]] Resource add_resource(std::string_view name,
                                      std::function<void(const Cause&)> callback) const;
  // The daemon cleans these up when the group's processes are gone, however they went.
  [[nodiscard]] Resource add_resource(const Cleanup& cleanup) const;
  [[nodiscard]] Resource add_path(std::string_view path) const;
  [[nodiscard]] Resource add_shm(std::string_view name) const;
  [[nodiscard]] Resource add_command(std::vector<std::string> command) const;

  // ---- Locks. A name has parts with "/" between them, and covers the names below it. The locks of
  // one thread never block each other. A wait throws ErrorCode::deadlock if it could never end,
  // Stopped when the member is told to stop, and ErrorCode::deadline_exceeded after `timeout`.

  [[nodiscard]] Lock lock(std::string_view name, LockMode mode = LockMode::write,
                          std::optional<Duration> timeout = {}) const;
  // Locks the name resource/ID.
  [[nodiscard]] Lock lock(const Resource& resource, LockMode mode = LockMode::write,
                          std::optional<Duration> timeout = {}) const;
  // Empty if `timeout` passes first.
  [[nodiscard]] std::optional<Lock> try_lock(std::string_view name, LockMode mode = LockMode::write,
                                             Duration timeout = {}) const;
  [[nodiscard]] std::optional<Lock> try_lock(const Resource& resource,
                                             LockMode mode = LockMode::write,
                                             Duration timeout = {}) const;

 private:
  friend class StallGuard;

  explicit Member(std::shared_ptr<detail::Membership> membership);
  // Throws if this has been moved from, or is in a forked child.
  detail::Membership& membership() const;

  std::shared_ptr<detail::Membership> membership_;
};

}  // namespace tether
