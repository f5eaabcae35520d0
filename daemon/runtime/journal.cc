#include "daemon/runtime/journal.h"

#include <algorithm>
#include <iterator>

#include "daemon/runtime/loop/log.h"

namespace tether::runtime {
namespace {

// No event says that a disk has room again.
constexpr auto kRetryAfter = std::chrono::seconds{1};

// Changes that nobody waits for, such as that a task has started, ride along with the next that
// somebody does. The keepers would tell a new daemon of them again.
constexpr auto kLongestUnstored = std::chrono::milliseconds{10};

}  // namespace

void Journal::commit_soon() {
  if (busy_ || !core_.has_changes() || delay_.due()) return;
  delay_.start(kLongestUnstored, [this] { commit(); });
}

void Journal::wait_for_next(std::vector<Action>& waiting, Action action) {
  waiting.push_back(std::move(action));
  if (busy_ || std::exchange(posted_, true)) return;
  // Whatever else is ready on the loop joins this batch.
  loop_.post([this] {
    posted_ = false;
    commit();
  });
}

void Journal::when_tried(Action action) {
  if (core_.has_changes()) return wait_for_next(for_next_.tried, std::move(action));
  if (busy_) return for_batch_.tried.push_back(std::move(action));
  action();
}

void Journal::when_stored(Action action) {
  if (core_.has_changes()) return wait_for_next(for_next_.stored, std::move(action));
  if (busy_ || !batch_.empty()) return for_batch_.stored.push_back(std::move(action));
  action();
}

void Journal::commit() {
  if (busy_) return;
  busy_ = true;
  retry_.cancel();
  delay_.cancel();
  batch_.merge(core_.take_changes());
  Waiting joining = std::exchange(for_next_, {});
  std::move(joining.tried.begin(), joining.tried.end(), std::back_inserter(for_batch_.tried));
  std::move(joining.stored.begin(), joining.stored.end(), std::back_inserter(for_batch_.stored));
  thread_.post([this] {
    std::optional<core::Refusal> error;
    try {
      store_.commit(batch_);
    } catch (const core::Refusal& refusal) {
      error = refusal;
    }
    loop_.post([this, error] { on_committed(error); });
  });
}

void Journal::on_committed(std::optional<core::Refusal> error) {
  if (error && !error_) log(LogLevel::error, std::string{"cannot commit: "} + error->what());
  if (!error && error_) log(LogLevel::info, "the store can be written again");
  error_ = std::move(error);
  on_tried_(batch_, error_);

  Waiting done{.tried = std::exchange(for_batch_.tried, {})};
  if (!error_) {
    batch_ = {};
    done.stored = std::exchange(for_batch_.stored, {});
  } else if (error_->code != core::Refusal::Code::damaged) {
    retry_.start(kRetryAfter, [this] { commit(); });
  }
  busy_ = false;
  for (const Action& action : done.stored) action();
  for (const Action& action : done.tried) action();
  // The changes that someone waits for may have been taken back by the hook.
  if (!for_next_.tried.empty() || !for_next_.stored.empty()) return commit();
  commit_soon();
}

}  // namespace tether::runtime
