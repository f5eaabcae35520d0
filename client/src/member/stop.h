// A member's stop: its token, its cause, and the callbacks that it runs.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "tether/status.h"

namespace tether::detail {

class Stop : public std::enable_shared_from_this<Stop> {
 public:
  using Clock = std::chrono::steady_clock;
  using Callback = std::function<void(const Cause&)>;
  // Told once of each callback that is over or overdue, with what went wrong. It must not block.
  using Report = std::function<void(std::uint64_t id, const std::string& error)>;

  explicit Stop(Report report) : report_(std::move(report)) {}

  std::stop_token token() const { return source_.get_token(); }
  std::optional<Cause> cause() const;
  std::optional<Cause> wait(std::optional<Clock::time_point> deadline) const;

  // Claims the callbacks, triggers the token, and has them run within `time_left`. A later call
  // corrects the cause and the time.
  void order(const Cause& cause, Duration time_left);
  // The same, unless a stop has been ordered.
  void order_once(const Cause& cause);
  // Triggers the token, but runs no callback.
  void request(const Cause& cause);

  // A greater id is a newer callback. False if it comes too late to be run.
  bool add(std::uint64_t id, Callback callback);
  // As Resource::release describes. True if the callback never ran and has not been reported.
  bool withdraw(std::uint64_t id);
  // Waits until the claimed callbacks are over or overdue, and drops all others.
  void close();

 private:
  using Guard = std::unique_lock<std::mutex>;

  struct Entry {
    Callback callback;
    bool begun = false;
    bool reported = false;
  };

  void begin(Guard& guard, const Cause& cause, Duration time_left);
  void trigger();
  void run_all();
  void run_one(std::uint64_t id);
  void allow_share(Guard& guard, std::size_t sharers, const std::function<bool()>& is_over);

  const Report report_;
  std::stop_source source_;

  mutable std::mutex mutex_;  // Guards all below.
  mutable std::condition_variable changed_;
  std::optional<Cause> cause_;
  std::map<std::uint64_t, Entry> entries_;  // All are claimed once `ordered_` is set.
  Clock::time_point deadline_;
  bool triggering_ = false;
  bool triggered_ = false;  // The token's own callbacks have returned.
  bool ordered_ = false;
  bool running_ = false;
  bool closed_ = false;
};

}  // namespace tether::detail
