#include "client/src/member/stop.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "client/src/member/background.h"

namespace tether::detail {
namespace {

using namespace std::chrono_literals;

// For a stop that no daemon has timed: half the default grace.
constexpr Duration kOwnStopTime = 5s;
// Even with no time left, quick callbacks keep their order and are not called overdue.
constexpr Duration kShortestStopTime = 100ms;
// The report of an overdue callback has to reach the daemon before its signal reaches us.
constexpr Duration kLongestReportTime = 500ms;

}  // namespace

std::optional<Cause> Stop::cause() const {
  if (!source_.stop_requested()) return std::nullopt;
  const Guard guard{mutex_};
  return cause_;
}

std::optional<Cause> Stop::wait(std::optional<Clock::time_point> deadline) const {
  Guard guard{mutex_};
  const auto has_come = [this] { return source_.stop_requested(); };
  if (!deadline) {
    changed_.wait(guard, has_come);
  } else if (!changed_.wait_until(guard, *deadline, has_come)) {
    return std::nullopt;
  }
  return cause_;
}

void Stop::order(const Cause& cause, Duration time_left) {
  Guard guard{mutex_};
  begin(guard, cause, time_left);
}

void Stop::order_once(const Cause& cause) {
  Guard guard{mutex_};
  if (!ordered_ && !closed_) begin(guard, cause, kOwnStopTime);
}

void Stop::request(const Cause& cause) {
  Guard guard{mutex_};
  if (!cause_) cause_ = cause;
  guard.unlock();
  trigger();
}

// The claim comes before the token, so that a thread which the token wakes cannot withdraw a
// callback by leaving its scope.
void Stop::begin(Guard& guard, const Cause& cause, Duration time_left) {
  cause_ = cause;
  deadline_ = Clock::now() +
              std::max(time_left - std::min(time_left / 5, kLongestReportTime), kShortestStopTime);
  const bool has_work = !std::exchange(ordered_, true) && !entries_.empty();
  running_ = running_ || has_work;
  guard.unlock();
  trigger();
  if (has_work) run_detached("tether-stop", [self = shared_from_this()] { self->run_all(); });
}

// A std::stop_callback runs inside request_stop(), and may block like any other callback.
void Stop::trigger() {
  Guard guard{mutex_};
  const bool is_first = !std::exchange(triggering_, true);
  guard.unlock();
  if (is_first) {
    run_detached("tether-token", [self = shared_from_this()] {
      const CallbackScope scope;
      self->source_.request_stop();
      const Guard done{self->mutex_};
      self->triggered_ = true;
      self->changed_.notify_all();
    });
  }
  guard.lock();
  while (!source_.stop_requested()) changed_.wait_for(guard, 1ms);
  changed_.notify_all();
}

void Stop::allow_share(Guard& guard, std::size_t sharers, const std::function<bool()>& is_over) {
  const Clock::time_point began = Clock::now();
  while (!is_over()) {
    const Clock::time_point end = began + (deadline_ - began) / static_cast<std::int64_t>(sharers);
    if (changed_.wait_until(guard, end) == std::cv_status::timeout) return;
  }
}

void Stop::run_all() {
  Guard guard{mutex_};
  std::vector<std::uint64_t> waiting;
  for (const auto& [id, entry] : entries_) waiting.push_back(id);
  allow_share(guard, waiting.size() + 1, [this] { return triggered_; });

  for (; !waiting.empty(); waiting.pop_back()) {
    const std::uint64_t id = waiting.back();
    guard.unlock();
    run_detached("tether-callback", [self = shared_from_this(), id] { self->run_one(id); });
    guard.lock();
    changed_.wait(guard, [&] { return !entries_.contains(id) || entries_.at(id).begun; });
    allow_share(guard, waiting.size(), [&] { return !entries_.contains(id); });
  }

  allow_share(guard, 1, [this] { return entries_.empty(); });
  for (auto& [id, entry] : entries_) {
    entry.reported = true;
    report_(id, "the callback was still running when its time was up");
  }
  running_ = false;
  changed_.notify_all();
}

void Stop::run_one(std::uint64_t id) {
  const CallbackScope scope;
  Guard guard{mutex_};
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  Entry& entry = found->second;  // Only this thread erases one that has begun.
  entry.begun = true;
  Callback callback = std::exchange(entry.callback, nullptr);
  const Cause cause = *cause_;
  changed_.notify_all();
  guard.unlock();

  std::string error;
  try {
    callback(cause);
  } catch (...) {
    error = current_exception_text();
  }
  callback = nullptr;

  guard.lock();
  if (!entry.reported) report_(id, error);
  entries_.erase(found);
  changed_.notify_all();
}

bool Stop::add(std::uint64_t id, Callback callback) {
  const Guard guard{mutex_};
  if (ordered_ || closed_) return false;
  entries_[id].callback = std::move(callback);
  return true;
}

bool Stop::withdraw(std::uint64_t id) {
  Callback dropped;  // What it has captured is destroyed with the mutex free.
  Guard guard{mutex_};
  if (ordered_ && !CallbackScope::is_active()) {
    changed_.wait(guard, [&] { return !entries_.contains(id); });
  }
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.begun) return false;
  dropped.swap(found->second.callback);
  entries_.erase(found);
  changed_.notify_all();
  return true;
}

void Stop::close() {
  std::map<std::uint64_t, Entry> dropped;
  Guard guard{mutex_};
  changed_.wait(guard, [this] { return !running_; });
  closed_ = true;
  if (!ordered_) dropped.swap(entries_);
}

}  // namespace tether::detail
