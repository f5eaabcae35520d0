#include "daemon/driver/journal.h"

#include <algorithm>
#include <iterator>

namespace tether::driver {
namespace {

// No event says that a disk has room again.
constexpr auto kRetryAfter = std::chrono::seconds{1};

// Changes that nobody waits for, such as that a task has started, share the next commit that
// somebody does wait for. If they are lost, the keepers tell a new daemon of them again.
constexpr auto kLongestUnstored = std::chrono::milliseconds{10};

}  // namespace

void Journal::commit_soon() {
  if (is_busy_ || !core_.has_changes() || std::exchange(is_delayed_, true)) return;
  host_.start_timer(Host::Timer::commit_delay, host_.now().time + kLongestUnstored,
                    [this] { commit(); });
}

void Journal::wait_for_next(std::vector<Action>& waiting, Action action) {
  waiting.push_back(std::move(action));
  if (is_busy_ || std::exchange(is_posted_, true)) return;
  // Whatever else is ready on the loop joins this batch.
  host_.post([this] {
    is_posted_ = false;
    commit();
  });
}

void Journal::when_tried(Action action) {
  if (core_.has_changes()) return wait_for_next(for_next_.tried, std::move(action));
  if (is_busy_) return for_batch_.tried.push_back(std::move(action));
  action();
}

void Journal::when_stored(Action action) {
  if (core_.has_changes()) return wait_for_next(for_next_.stored, std::move(action));
  if (is_busy_ || !batch_.empty()) return for_batch_.stored.push_back(std::move(action));
  action();
}

void Journal::commit() {
  if (is_busy_) return;
  is_busy_ = true;
  is_delayed_ = false;
  host_.cancel_timer(Host::Timer::commit_retry);
  host_.cancel_timer(Host::Timer::commit_delay);
  batch_.merge(core_.take_changes());
  Waiting joining = std::exchange(for_next_, {});
  std::move(joining.tried.begin(), joining.tried.end(), std::back_inserter(for_batch_.tried));
  std::move(joining.stored.begin(), joining.stored.end(), std::back_inserter(for_batch_.stored));
  host_.commit(batch_,
               [this](std::optional<core::Refusal> error) { on_committed(std::move(error)); });
}

void Journal::on_committed(std::optional<core::Refusal> error) {
  error_ = std::move(error);
  on_tried_(batch_, error_);

  Waiting done{.tried = std::exchange(for_batch_.tried, {})};
  if (!error_) {
    batch_ = {};
    done.stored = std::exchange(for_batch_.stored, {});
  } else if (error_->code != core::Refusal::Code::damaged) {
    host_.start_timer(Host::Timer::commit_retry, host_.now().time + kRetryAfter,
                      [this] { commit(); });
  }
  is_busy_ = false;
  for (const Action& action : done.stored) action();
  for (const Action& action : done.tried) action();
  // The changes that someone waits for may have been taken back by the hook.
  if (!for_next_.tried.empty() || !for_next_.stored.empty()) return commit();
  commit_soon();
}

}  // namespace tether::driver
