#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

namespace tether::cli {

// Does work that falls due while its owner is blocked, as in a read. Its thread starts when it is
// first needed, and sleeps while nothing is due.
class Alarm {
 public:
  using Clock = std::chrono::steady_clock;

  // `due` says when `action` is next to be called, if at all.
  Alarm(std::function<std::optional<Clock::time_point>()> due, std::function<void()> action)
      : due_(std::move(due)), action_(std::move(action)) {}

  // Calls `work`, which may change what is due, and never while the action runs. Throws what the
  // action has thrown since the last call.
  void guard(const std::function<void()>& work);

 private:
  void act_if_due();
  void wait_and_act(const std::stop_token& stop);

  const std::function<std::optional<Clock::time_point>()> due_;
  const std::function<void()> action_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Clock::time_point> set_for_;
  std::exception_ptr error_;
  std::jthread thread_;  // Last, so that it is stopped first.
};

}  // namespace tether::cli
