#include "client/cli/shape/alarm.h"

#include <utility>

namespace tether::cli {

void Alarm::guard(const std::function<void()>& work) {
  const std::lock_guard lock{mutex_};
  if (error_) std::rethrow_exception(error_);
  work();
  // An owner that is always busy might never let the thread have the lock.
  act_if_due();
  const std::optional<Clock::time_point> due = due_();
  if (std::exchange(set_for_, due) == due) return;
  if (!thread_.joinable()) {
    thread_ = std::jthread{[this](const std::stop_token& stop) { wait_and_act(stop); }};
  }
  changed_.notify_one();
}

void Alarm::act_if_due() {
  if (const auto due = due_(); due && Clock::now() >= *due) action_();
}

void Alarm::wait_and_act(const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  try {
    while (!stop.stop_requested()) {
      const std::optional<Clock::time_point> due = set_for_;
      const auto has_moved = [&] { return set_for_ != due; };
      due ? changed_.wait_until(lock, stop, *due, has_moved) : changed_.wait(lock, stop, has_moved);
      act_if_due();
      set_for_ = due_();
    }
  } catch (...) {
    error_ = std::current_exception();
  }
}

}  // namespace tether::cli
