#include "daemon/runtime/logs/attempt_pruner.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "daemon/keeper/formats/log_format.h"
#include "daemon/keeper/formats/record.h"

namespace tether::runtime {
namespace {

constexpr std::size_t kFewestAttemptsKept = 2;
constexpr std::size_t kMostAttemptsKept = 100;
// The disk blocks of a record and of a short log.
constexpr std::uint64_t kLeastAttemptSize = 8 << 10;
// How far `tether run` may fall behind a task that keeps restarting before it misses output.
constexpr std::uint64_t kMostUndelivered = 64 << 20;

// Names the attempts that share one limit. Each clean-up runs once, so a group's are taken
// together.
core::AttemptKey series_of(const core::AttemptKey& key) {
  return {key.group, key.role, key.role == core::Role::cleanup ? 0 : key.index, 0};
}

bool is_live(const core::Core& core, core::GroupId id) {
  const core::Group* group = core.find(id);
  return group != nullptr && !has_ended(group->run.state);
}

template <typename Map>
void erase_group(Map& by_series, core::GroupId id) {
  by_series.erase(by_series.lower_bound({id, core::Role::task, 0, 0}),
                  by_series.lower_bound({core::GroupId{number(id) + 1}, core::Role::task, 0, 0}));
}

}  // namespace

void remove_log(const std::string& record_path) {
  if (const std::optional<keeper::Report> record = keeper::read_record(record_path)) {
    for (std::uint32_t segment = record->first_segment(); segment < record->next_segment();
         ++segment) {
      ::unlink(keeper::segment_path(record_path, segment).c_str());
    }
  }
}

// The record goes last, because it says which segments there are.
void remove_attempt(const std::string& record_path) {
  remove_log(record_path);
  ::unlink(record_path.c_str());
}

AttemptPruner::AttemptPruner(Supervisor& supervisor, LogShares& shares)
    : supervisor_(supervisor), shares_(shares), layout_(supervisor.layout()) {
  watches_ = {
      supervisor.keepers().watch_logs([this](const LogSize& log) {
        if (log.is_final) on_gone({log.key, log.disk_bytes});
      }),
      supervisor.watch_ends([this](const core::Group* group) { on_group_end(group->id()); })};
}

void AttemptPruner::note_delivered(const core::AttemptKey& key) {
  if (key.attempt == 1 || !is_live(supervisor_.core(), key.group)) return;
  std::uint32_t& delivered = delivered_[series_of(key)];
  delivered = std::max(delivered, key.attempt);
}

void AttemptPruner::on_gone(const Ended& ended) {
  if (ended.key.attempt == 1 && ended.key.role != core::Role::cleanup) return;
  // Until the store has this attempt's end, a new daemon might launch an earlier attempt again, and
  // only that attempt's record would keep it from running twice.
  supervisor_.journal().when_stored([this, ended] { on_stored(ended); });
}

void AttemptPruner::on_stored(const Ended& ended) {
  if (!is_live(supervisor_.core(), ended.key.group)) return;
  const core::Group& group = *supervisor_.core().find(ended.key.group);
  const core::AttemptKey name = series_of(ended.key);
  Wanted wanted{.log_limit = supervisor_.keepers().log_limit()};
  if (name.role == core::Role::task && group.spec.hold_output && group.run.owner) {
    wanted.delivered = delivered_[name];
  } else if (name.role == core::Role::stacks) {
    for (const auto& taking : group.run.stacks->finished()) wanted.stored_stacks.insert(taking.job);
  }
  if (!worker_) worker_.emplace(1);
  worker_->post([this, ended, name, wanted = std::move(wanted)] {
    Series& series = series_[name];
    add(ended, series);
    prune(series, wanted);
  });
}

void AttemptPruner::on_group_end(core::GroupId id) {
  erase_group(delivered_, id);
  if (worker_) worker_->post([this, id] { erase_group(series_, id); });
}

void AttemptPruner::add(const Ended& ended, Series& series) const {
  if (ended.key.role != core::Role::cleanup) {
    if (ended.key.attempt <= series.highest) return;
    // Attempts that ended under an earlier daemon are known only from their records.
    core::AttemptKey missed = ended.key;
    for (missed.attempt = series.highest + 1; missed.attempt < ended.key.attempt;
         ++missed.attempt) {
      if (const auto record = keeper::read_record(layout_.record(missed))) {
        series.on_disk.push_back({missed, record->disk_bytes()});
      }
    }
    series.highest = ended.key.attempt;
  }
  series.on_disk.push_back(ended);
}

void AttemptPruner::prune(Series& series, const Wanted& wanted) const {
  std::deque<Ended> kept;
  std::uint64_t used = 0;
  for (; !series.on_disk.empty(); series.on_disk.pop_back()) {
    const auto& [key, disk_bytes] = series.on_disk.back();
    used += std::max(disk_bytes, kLeastAttemptSize);
    const bool fits = kept.size() < kFewestAttemptsKept ||
                      (kept.size() < kMostAttemptsKept && used <= wanted.log_limit);
    const bool is_awaited = key.attempt > wanted.delivered && disk_bytes > 0 &&
                            used <= std::max(wanted.log_limit, kMostUndelivered);
    if (fits || is_awaited || wanted.stored_stacks.contains(key.attempt)) {
      kept.push_front(series.on_disk.back());
      continue;
    }
    if (key.role == core::Role::task) {
      const common::Fd mark{
          ::open(layout_.pruning_mark(key).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)};
    }
    remove_attempt(layout_.record(key));
    supervisor_.loop().post([this, removed = key] { shares_.forget(removed); });
  }
  series.on_disk = std::move(kept);
}

}  // namespace tether::runtime
