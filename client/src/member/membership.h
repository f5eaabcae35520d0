// The state that a Member and its handles share. It keeps the membership alive across restarts of
// the daemon.
//
// One thread follows the Join stream, and one empties the outbox. A member from outside, or with a
// lease, has a third that calls Renew. They hold a reference, so this is never destroyed under them
// nor in a forked child.
#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <vector>

#include "client/src/member/background.h"
#include "client/src/member/guard_table.h"
#include "client/src/member/hosted_threads.h"
#include "client/src/member/outbox.h"
#include "client/src/member/stop.h"
#include "client/src/member/task_link.h"
#include "tether/member.h"

namespace tether::v1 {
class JoinRequest;
class JoinResponse;
class ResourceSpec;
}  // namespace tether::v1

namespace tether::detail {

// Where to join. With nothing set, the member has no group.
struct Place {
  std::optional<TaskIdentity> inside{};
  std::optional<std::string> outside{};
  const GroupSpec* open = nullptr;
};

class Membership : public std::enable_shared_from_this<Membership> {
 public:
  using Clock = std::chrono::steady_clock;

  struct Grant {
    std::uint64_t ticket = 0;
    std::uint64_t fence = 0;
  };

  static std::shared_ptr<Membership> join(const Client& client, const Place& place,
                                          const MemberOptions& options);

  explicit Membership(Client client) : client_(std::move(client)) {}

  bool is_inherited() const { return fork_detector_.is_inherited(); }
  void throw_if_inherited() const;
  // Whether the daemon has removed the member, or has been asked to.
  bool is_over() const { return left_ || lost_ || gone_.stop_requested(); }
  void throw_if_over() const;

  std::uint64_t id() const { return id_; }
  Group group() const;
  const std::string& task() const { return task_; }
  Stop& stop() const { return *stop_; }
  HostedThreads& threads() { return threads_; }
  const std::optional<TaskLink>& task_link() const { return task_link_; }

  void beat();
  void fail(std::string_view message, bool out_of_memory);
  void leave();

  // The table, once the daemon knows to read it often enough for a guard of this duration.
  GuardTable& guards_for(Duration duration) {
    if (duration < shortest_guard_.load(std::memory_order_acquire)) shorten_guards(duration);
    return *guards_;
  }

  // ---- In member_calls.cc.

  ResourceStatus add_callback(std::string_view name, Stop::Callback callback);
  void withdraw_callback(std::uint64_t id);
  // Waits until those that a stop has claimed are over or overdue, and the daemon knows.
  void await_callbacks();
  ResourceStatus add_cleanup(const Cleanup& cleanup);
  // Returns why the clean-up failed, or nothing.
  std::string release_cleanup(std::uint64_t id, bool keep);
  Grant acquire(std::string_view name, LockMode mode, std::optional<Duration> timeout);
  void release_lock(std::uint64_t ticket);

 private:
  Connection& connection() const { return *client_.connection_; }
  void require_group(std::string_view for_what) const;
  bool has_daemon() const;

  void follow(v1::JoinRequest request, std::promise<void>& joined);
  void store_identity(const v1::JoinResponse& state);
  void take(const v1::JoinResponse& state);
  void keep_renewing();
  void lose(const std::string& message);
  void finish_leaving();

  void shorten_guards(Duration duration);
  void announce_guards(Duration shortest);
  void announce_guards_later();

  ResourceStatus add(const v1::ResourceSpec& spec);
  void report_callback(std::uint64_t id, const std::string& error);
  void release_lock_later(std::uint64_t ticket);
  [[noreturn]] void explain(const Error& refusal) const;

  const Client client_;
  const ForkDetector fork_detector_;

  // Fixed once join() has returned.
  std::uint64_t id_ = 0;
  GroupId group_ = 0;
  std::string task_;
  std::optional<Duration> lease_;
  Clock::time_point asked_to_join_;
  std::optional<TaskLink> task_link_;
  std::shared_ptr<Stop> stop_;

  int tracer_ = 0;  // Used only by the thread that follows the Join stream.
  HostedThreads threads_;
  Outbox outbox_;
  std::atomic<std::uint64_t> tickets_ = 0;
  // A ticket whose release the daemon has answered, and may not have stored. 0 if there is none.
  std::atomic<std::uint64_t> unstored_release_ = 0;
  // Triggered by a stop that begins in this process, such as leave(). It ends the waits for locks,
  // which the daemon does only for the stops that it knows of.
  std::stop_source own_stop_;
  std::stop_source gone_;  // Ends the library's threads, and every call that names the member.

  std::mutex leave_mutex_;
  std::atomic<bool> left_ = false;
  std::atomic<bool> lost_ = false;
  std::vector<std::thread> own_threads_;  // Guarded by leave_mutex_, once join() has returned.

  std::mutex beat_mutex_;
  std::condition_variable_any beaten_;
  std::atomic<bool> has_beat_ = false;

  std::mutex guards_mutex_;  // Held while the next two change, and while the daemon is told.
  std::shared_ptr<GuardTable> guards_;
  std::atomic<Duration> shortest_guard_ = Duration::max();
};

}  // namespace tether::detail
