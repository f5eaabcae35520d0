#include "client/src/member/outbox.h"

#include "tether/error.h"

namespace tether::detail {
namespace {

constexpr std::chrono::milliseconds kRetryPause{500};

// False if it is worth another try.
bool attempt(const Outbox::Call& call) {
  try {
    call();
    return true;
  } catch (const Error& error) {
    return error.code() != ErrorCode::resource_exhausted && error.code() != ErrorCode::unavailable;
  }
}

}  // namespace

void Outbox::post(Call call) {
  const std::lock_guard guard{mutex_};
  if (!closed_) calls_.push_back(std::move(call));
  changed_.notify_all();
}

bool Outbox::flush(std::optional<Clock::time_point> deadline) {
  std::unique_lock guard{mutex_};
  const auto is_empty = [this] { return calls_.empty(); };
  if (deadline) return changed_.wait_until(guard, *deadline, is_empty);
  changed_.wait(guard, is_empty);
  return true;
}

void Outbox::run(const std::stop_token& stop) {
  std::unique_lock guard{mutex_};
  while (changed_.wait(guard, stop, [this] { return !calls_.empty(); }) && !stop.stop_requested()) {
    const Call& call = calls_.front();
    guard.unlock();
    while (!attempt(call) && sleep_for(kRetryPause, stop)) {
    }
    guard.lock();
    calls_.pop_front();
    changed_.notify_all();
  }
  closed_ = true;
  calls_.clear();
  changed_.notify_all();
}

bool sleep_for(Outbox::Clock::duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock guard{mutex};
  std::condition_variable_any{}.wait_for(guard, stop, time, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace tether::detail
