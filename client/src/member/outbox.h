// Calls that must reach the daemon, but that nobody has to wait for.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>

namespace tether::detail {

class Outbox {
 public:
  using Clock = std::chrono::steady_clock;
  // A call is tried again if it throws an Error that may be temporary, such as a full disk.
  using Call = std::function<void()>;

  void post(Call call);

  // Waits until no call is left, or none will be done any more. False if `deadline` comes first.
  bool flush(std::optional<Clock::time_point> deadline);

  // Does the calls in order, until `stop`.
  void run(const std::stop_token& stop);

 private:
  std::mutex mutex_;  // Guards all below.
  std::condition_variable_any changed_;
  std::deque<Call> calls_;  // The first stays while it is being done.
  bool closed_ = false;
};

// Returns early, and false, on `stop`.
bool sleep_for(Outbox::Clock::duration time, const std::stop_token& stop);

}  // namespace tether::detail
