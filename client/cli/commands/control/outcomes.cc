#include "client/cli/commands/control/outcomes.h"

#include <pthread.h>

#include <system_error>
#include <thread>

#include "client/cli/output/batch_summary.h"
#include "tether/error.h"

namespace tether::cli {

void Outcomes::add(const GroupStatus& summary) {
  if (has_ended(summary.state)) {
    std::promise<Outcome> known;
    known.set_value(outcome_of_ended(summary));
    note_end(summary);
    const std::lock_guard lock{mutex_};
    awaited_.push_back({summary, known.get_future()});
    changed_.notify_all();
    return;
  }
  std::packaged_task<Outcome()> call{[this, id = summary.id] {
    GroupStatus ended = client_.group(id).wait();
    note_end(ended);
    return outcome_of(std::move(ended));
  }};
  const std::lock_guard lock{mutex_};
  live_.insert(summary.id);
  awaited_.push_back({summary, call.get_future()});
  changed_.notify_all();
  // If there are too few threads, the groups that run go first, since they will end first.
  calls_.insert(summary.state == GroupState::queued ? calls_.end() : calls_.begin(),
                std::move(call));
  if (threads_ == kMostOpenCalls) return;
  try {
    std::thread{&Outcomes::make_calls, shared_from_this()}.detach();
    ++threads_;
  } catch (const std::system_error&) {
    // Under a low limit on processes, the threads that exist take the calls in turn.
    if (threads_ == 0) throw;
  }
}

void Outcomes::close(std::exception_ptr error) {
  const std::lock_guard lock{mutex_};
  closed_ = true;
  error_ = std::move(error);
  changed_.notify_all();
}

std::optional<Outcomes::Awaited> Outcomes::next() {
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [&] { return closed_ || !awaited_.empty(); });
  if (awaited_.empty() && error_) std::rethrow_exception(error_);
  if (awaited_.empty()) return std::nullopt;
  Awaited first = std::move(awaited_.front());
  awaited_.pop_front();
  return first;
}

bool Outcomes::all_ended(std::chrono::milliseconds patience) {
  std::unique_lock lock{mutex_};
  return changed_.wait_for(lock, patience, [&] { return threads_ == 0; });
}

Outcomes::Tally Outcomes::tally() {
  const std::lock_guard lock{mutex_};
  return {{live_.begin(), live_.end()}, succeeded_, others_};
}

void Outcomes::note_end(const GroupStatus& ended) {
  const std::lock_guard lock{mutex_};
  live_.erase(ended.id);
  ++(ended.state == GroupState::succeeded ? succeeded_ : others_);
}

Outcome Outcomes::outcome_of(GroupStatus ended) const {
  std::vector<TaskStatus> items = failed_items(client_.group(ended.id), ended);
  if (!with_tasks_) ended.tasks = std::vector<TaskStatus>{};
  return {std::move(ended), std::move(items)};
}

Outcome Outcomes::outcome_of_ended(const GroupStatus& summary) const {
  try {
    if (with_tasks_) return outcome_of(client_.group(summary.id).status());
  } catch (const Error& error) {
    // If it has just been removed, its summary still tells the outcome.
    if (error.code() != ErrorCode::not_found) throw;
  }
  return outcome_of(summary);
}

void Outcomes::make_calls() {
  ::pthread_setname_np(::pthread_self(), "wait-for-group");
  std::unique_lock lock{mutex_};
  while (!calls_.empty()) {
    std::packaged_task<Outcome()> call = std::move(calls_.front());
    calls_.pop_front();
    lock.unlock();
    call();
    lock.lock();
  }
  --threads_;
  changed_.notify_all();
}

}  // namespace tether::cli
