// RPCs that deliver output.

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "common/text.h"
#include "daemon/runtime/logs/log_merge.h"
#include "daemon/runtime/logs/log_turns.h"
#include "server/convert/to_proto.h"
#include "server/rpc/ending.h"
#include "server/rpc/handlers.h"
#include "server/rpc/output/hints.h"

namespace tether::server {
namespace {

using core::Target;

// Counts alone are sent this long after they have changed, so a short run is spared them.
constexpr auto kProgressInterval = std::chrono::milliseconds{100};
// A large batch is gone through in steps of this many tasks, and the loop turns between them.
constexpr core::TaskIndex kTasksPerTurn = 2000;

core::AttemptKey key_of(core::GroupId group, const v1::LogCursor& cursor) {
  return {group, core::Role::task, cursor.task_index(), cursor.attempt()};
}

std::optional<keeper::Stream> stream_of(const v1::ReadLogsRequest& request) {
  if (request.stream() == v1::OUTPUT_STREAM_STDOUT) return keeper::Stream::out;
  if (request.stream() == v1::OUTPUT_STREAM_STDERR) return keeper::Stream::err;
  return std::nullopt;
}

runtime::LogFilter filter_of(const v1::ReadLogsRequest& request, const core::Group& group) {
  runtime::LogFilter filter{.has_turns = request.grouping() != v1::LOG_GROUPING_UNSPECIFIED};
  if (request.has_tail()) filter.tail = request.tail();
  if (!group.spec.join_streams) filter.stream = stream_of(request);
  for (const v1::LogCursor& cursor : request.resume()) {
    filter.resume[key_of(group.id(), cursor)] = cursor.offset();
  }
  return filter;
}

// Of an attempt that another has followed.
runtime::LogExtent past_extent(const core::Task& task, std::uint32_t attempt) {
  const auto known = std::ranges::find(task.earlier, attempt, &core::PastAttempt::attempt);
  const core::PastAttempt past = known != task.earlier.end() ? *known : core::PastAttempt{};
  return {.started_at = past.started_at,
          .end = past.output_bytes,
          .is_final = true,
          .may_have_more = past.attempt == 0};
}

runtime::LogExtent current_extent(const core::Task& task) {
  // A task that is skipped keeps its attempt for when it is restarted.
  const bool is_final = task.attempt.gone || (has_ended(task.state) && task.attempt.pid);
  return {.started_at = task.attempt.started_at.value_or(core::WallTime{}),
          .end = task.attempt.usage.output_bytes,
          .is_final = is_final,
          // After a reboot no keeper has told how far it got.
          .may_have_more = is_final && task.attempt.pid && !task.attempt.exit};
}

// Whether tasks that have ended may all run again, without anybody asking for it.
bool may_restart_whole(const core::Group& group) {
  return group.spec.max_restarts > 0 ||
         std::ranges::any_of(group.task_specs, [](const core::TaskSpec& spec) {
           return spec.replicas > 0 && !spec.again_on.empty();
         });
}

void set_chunk(runtime::LogChunk chunk, v1::LogChunk& message) {
  message.set_task(std::move(chunk.task));
  message.mutable_cursor()->set_task_index(static_cast<std::uint32_t>(chunk.key.index));
  message.mutable_cursor()->set_attempt(chunk.key.attempt);
  message.mutable_cursor()->set_offset(chunk.offset);
  if (chunk.stream) {
    message.set_stream(chunk.stream == keeper::Stream::out ? v1::OUTPUT_STREAM_STDOUT
                                                           : v1::OUTPUT_STREAM_STDERR);
  }
  to_proto(chunk.time, *message.mutable_time());
  message.set_data(std::move(chunk.data));
  message.set_dropped(chunk.dropped);
  message.set_last(chunk.is_last);
}

// What a line of progress has to be told of: tasks that have ended or come, and the input's end.
using Progress = std::tuple<std::uint32_t, std::uint32_t, bool>;

Progress progress_of(const core::TaskCounts& counts) {
  return {counts.total() - counts.pending - counts.running, counts.total(), counts.may_grow};
}

// As a duration, since the client may be in another time zone.
std::string time_to_start(const core::GroupRun& run) {
  if (run.state != core::GroupState::queued || !run.placement->start_at) return "";
  const auto left =
      std::chrono::ceil<std::chrono::seconds>(*run.placement->start_at - runtime::now().wall);
  return (run.placement->awaited.empty() ? ", in " : ", and for its start time in ") +
         common::format_duration(std::max(left, std::chrono::seconds{1}));
}

// Serves one ReadLogs. It reads a batch only when the last has been sent, and all that it gathers
// meanwhile is how far each task has got, so a client that does not read costs little.
class Follower : public std::enable_shared_from_this<Follower> {
 public:
  Follower(const Daemon& daemon, ReadLogsCall& call, const core::Group& group,
           const std::string& task)
      : daemon_(daemon),
        call_(call),
        id_(group.id()),
        ending_(group, task),
        group_attempt_(group.run.attempt.number),
        resumed_(filter_of(call.request, group).resume),
        merge_(daemon.supervisor.layout(), filter_of(call.request, group)),
        hints_(call.request, group) {
    if (group.spec.join_streams) joined_as_ = stream_of(call.request);
    if (call.request.grouping() == v1::LOG_GROUPING_UNSPECIFIED) return;
    turns_.emplace(call.request.grouping() == v1::LOG_GROUPING_IN_ORDER);
    turns_await_end_ = may_restart_whole(group);
  }

  void start(const core::Group& group) {
    check_attempt(group, ending_.tasks(group));
    is_owner_ = is_owner(group);
    call_.keep(daemon_.lifetime.hold_reading());
    if (is_owner_) call_.keep(daemon_.supervisor.attend_as_owner(id_));
    daemon_.supervisor.watch(call_, id_, [self = shared_from_this()](auto& changed, auto task) {
      if (self->call_.request.follow()) self->on_change(changed, task);
    });
    if (call_.request.progress()) {
      runtime::Hold reading = daemon_.supervisor.watch_notices(
          id_, call_.guard([self = shared_from_this()](std::string text) {
            self->on_notice(std::move(text));
          }));
      if (is_owner(group)) notices_ = daemon_.supervisor.take_missed_notices(id_, reading);
      call_.keep(std::move(reading));
      if (const std::string what = group.run.waiting_for(); !what.empty()) {
        notices_.push_back(label(group) + " waits for " + what + time_to_start(group.run));
      }
    }
    scan(group, ending_.tasks(group).first());
  }

 private:
  // Notes what the tasks from `first` on have written so far. Nothing is sent before it is through.
  void scan(const core::Group& group, core::TaskIndex first) {
    const core::TaskSet& tasks = ending_.tasks(group);
    const core::TaskIndex end = tasks.limit();
    scanned_ = std::min(end, first + kTasksPerTurn);
    for (core::TaskIndex task = first; task < scanned_; ++task) {
      if (!tasks.contains(task)) continue;
      note(group, task, true);
      hints_.note_task(group, task);
    }
    if (scanned_ < end) return daemon_.supervisor.loop().post(later(&Follower::resume_scan));
    scanned_ = UINT32_MAX;
    noted_ = end;
    is_complete_ = !call_.request.follow();
    is_busy_ = false;
    on_change(group, std::nullopt);
  }

  void resume_scan() {
    daemon_.supervisor.with_group(call_, {.id = id_}, [self = shared_from_this()](auto& group) {
      self->scan(group, self->scanned_);
    });
  }

  void check_attempt(const core::Group& group, const core::TaskSet& tasks) const {
    const std::uint32_t wanted = call_.request.attempt();
    if (wanted == 0) return;
    if (call_.request.all_attempts()) {
      throw core::Refusal{core::Refusal::Code::invalid,
                          "attempt and all_attempts exclude each other"};
    }
    for (const core::TaskIndex task : tasks) {
      if (wanted <= group.attempt(task).number) return;
    }
    throw core::Refusal{core::Refusal::Code::not_found,
                        fmt::format("there is no attempt {} of that", wanted)};
  }

  // The first of a task's attempts that the client is to get.
  std::uint32_t first_attempt(const core::Group& group, core::TaskIndex task) const {
    if (call_.request.attempt() != 0) return call_.request.attempt();
    if (call_.request.all_attempts()) return 1;
    if (turns_) return group.attempt(task).number;
    // Whoever runs the group is owed all its output, however soon a restart came.
    if (group.spec.hold_output && is_owner(group)) return 1;
    const auto resumed = resumed_.lower_bound({id_, core::Role::task, task, 0});
    if (resumed != resumed_.end() && resumed->first.index == task) return resumed->first.attempt;
    return group.attempt(task).number;
  }

  bool is_owner(const core::Group& group) const {
    const runtime::Caller& caller = call_.caller;
    return group.run.owner && group.run.owner->pid == caller.pid &&
           caller.is_remote == (group.run.owner == core::kRemoteOwner);
  }

  void note(const core::Group& group, core::TaskIndex index, bool is_initial) {
    if (index >= scanned_) return;
    if (turns_) return note_turn(group, index, *turns_);
    const core::Task& task = group.tasks[index];
    next_attempt_.resize(std::max<std::size_t>(next_attempt_.size(), index + 1), 1);
    std::uint32_t& next = next_attempt_[index];
    if (is_initial) next = first_attempt(group, index);
    const std::uint32_t last = call_.request.attempt() != 0 ? call_.request.attempt() : UINT32_MAX;
    for (; next < task.attempt.number && next <= last; ++next) {
      add_news(group, {id_, core::Role::task, index, next}, past_extent(task, next), is_initial);
    }
    if (next != task.attempt.number || next > last ||
        (task.state == core::TaskState::pending && !task.attempt.gone))
      return;
    runtime::LogExtent extent = current_extent(task);
    if (!extent.is_final && has_ended(task.state)) return;
    if (extent.is_final) ++next;
    // A keeper tells of the first output unasked.
    if ((extent.is_final || !is_initial) && !extent.may_have_more && extent.end == 0) return;
    add_news(group, group.key_of(index), std::move(extent), is_initial);
  }

  // In place of note(), for a client that gets each task's output in one piece.
  void note_turn(const core::Group& group, core::TaskIndex index, runtime::LogTurns& turns) {
    const core::Task& task = group.tasks[index];
    const auto resumed = resumed_.find(group.key_of(index));
    if (!has_ended(task.state)) {
      return turns.note_unfinished(index, resumed != resumed_.end() && !task.attempt.gone);
    }
    runtime::LogTurns::Logs logs;
    bool was_begun = false;
    const std::uint32_t wanted =
        call_.request.attempt() != 0 ? call_.request.attempt() : UINT32_MAX;
    for (core::AttemptKey key{id_, core::Role::task, index, first_attempt(group, index)};
         key.attempt <= std::min(wanted, task.attempt.number); ++key.attempt) {
      runtime::LogExtent extent =
          key.attempt < task.attempt.number ? past_extent(task, key.attempt) : current_extent(task);
      const auto had = resumed_.find(key);
      if (!extent.may_have_more && extent.end <= (had != resumed_.end() ? had->second : 0))
        continue;
      was_begun = was_begun || had != resumed_.end();
      extent.task = group.task_name(index);
      logs.emplace_back(key, std::move(extent));
    }
    turns.note_ended(index, task.attempt.exit ? task.attempt.exit->wall : core::WallTime::max(),
                     was_begun, std::move(logs));
  }

  bool has_next_turn() const {
    return turns_ && (is_complete_ || !turns_await_end_) && turns_->has_next();
  }

  bool has_unread() const { return !news_.empty() || has_more_ || has_next_turn(); }

  void add_news(const core::Group& group, const core::AttemptKey& key, runtime::LogExtent extent,
                bool is_initial) {
    runtime::LogExtent& known = news_[key];
    extent.task = group.task_name(static_cast<core::TaskIndex>(key.index));
    extent.is_initial = is_initial || known.is_initial;
    known = std::move(extent);
  }

  void on_notice(std::string text) {
    constexpr int kMostUnsent = 100;
    if (notices_.size() < kMostUnsent) notices_.push_back(std::move(text));
    read_soon();
  }

  // Later, so that all the changes of one step are read together.
  void read_soon() {
    if (!std::exchange(is_busy_, true)) daemon_.supervisor.loop().post(later(&Follower::read));
  }

  bool has_progress() const {
    return call_.request.progress() && (!notices_.empty() || are_counts_due_);
  }

  void pace_counts() {
    if (!call_.request.progress() || progress_of(counts_) == told_ || pace_.due()) return;
    pace_.start(kProgressInterval, [this] {
      are_counts_due_ = progress_of(counts_) != told_;
      read_soon();
    });
  }

  void on_change(const core::Group& group, std::optional<core::TaskIndex> task) {
    const core::TaskSet& tasks = ending_.tasks(group);
    task_count_ = tasks.size();
    may_grow_ = ending_.may_grow(group);
    counts_ = group.run.counts;
    // A task that has been added keeps the later ones waiting, even before it has started.
    for (; turns_ && scanned_ == UINT32_MAX && noted_ < tasks.limit(); ++noted_) {
      if (tasks.contains(noted_)) note(group, noted_, false);
    }
    if (task && tasks.contains(*task)) note(group, *task, false);
    // A restart of the whole group is reported once, and not for each task.
    if (std::exchange(group_attempt_, group.run.attempt.number) != group.run.attempt.number) {
      for (const core::TaskIndex each : tasks) note(group, each, false);
    }
    if (!is_complete_ && scanned_ == UINT32_MAX && ending_.is_reached(group)) {
      is_complete_ = true;
      frees_owner_ = has_ended(group.run.state) && is_owner(group);
      to_proto(group, final_.emplace());
    }
    if (turns_ && is_complete_) turns_->close();
    read_soon();
  }

  runtime::Action later(void (Follower::*step)()) {
    return call_.guard([self = shared_from_this(), step] { ((*self).*step)(); });
  }

  void read() {
    if (!has_unread()) {
      if (is_complete_ || !has_answered_ || has_progress()) return send({});
      is_busy_ = false;
      return pace_counts();
    }
    if (turns_ && !has_more_) {
      for (auto& [key, extent] : turns_->take(kTasksPerTurn)) news_[key] = std::move(extent);
    }
    runtime::Supervisor& supervisor = daemon_.supervisor;
    runtime::offload(
        supervisor.loop(), supervisor.file_workers(), call_,
        [this, news = std::exchange(news_, {})]() mutable {
          for (const auto& [key, extent] : std::exchange(news, {})) merge_.extend(key, extent);
          return merge_.read();
        },
        [self = shared_from_this()](runtime::LogBatch batch) { self->send(std::move(batch)); });
  }

  void send(runtime::LogBatch batch) {
    has_more_ = batch.has_more;
    if (call_.request.follow()) {
      for (const auto& key : batch.caught_up) daemon_.supervisor.keepers().watch_output(key);
    }
    v1::ReadLogsResponse& response = call_.response;
    response.set_id(number(id_));
    response.set_task_count(task_count_);
    response.set_may_grow(may_grow_);
    response.set_is_grouped(turns_.has_value());
    if (!batch.pruned.empty()) hints_.note_pruned(batch.pruned.front());
    for (const std::string& hint : hints_.take()) response.add_hints(common::to_utf8(hint));
    response.set_acknowledge(batch.wants_acknowledgement);
    to_proto(counts_, *response.mutable_counts());
    const bool is_worth_sending = !batch.chunks.empty() || has_progress();
    if (is_worth_sending || !has_answered_) {
      told_ = progress_of(counts_);
      are_counts_due_ = false;
    }
    for (const std::string& notice : std::exchange(notices_, {}))
      response.add_notices(common::to_utf8(notice));
    for (runtime::LogChunk& chunk : batch.chunks) {
      if (is_owner_ && chunk.is_last) daemon_.pruner.note_delivered(chunk.key);
      if (chunk.stream && joined_as_) chunk.stream = joined_as_;
      set_chunk(std::move(chunk), *response.add_chunks());
    }
    if (call_.request.attempt() != 0 && !batch.pruned.empty()) {
      pruned_task_ = batch.pruned.front();
      is_complete_ = true;
    }
    // A refusal carries no chunks, so those of the other tasks are sent first.
    if (is_complete_ && !has_unread() && (!pruned_task_ || batch.chunks.empty())) {
      if (pruned_task_) refuse_pruned();
      if (final_) *response.mutable_group() = std::move(*final_);
      if (frees_owner_) daemon_.supervisor.forget_owner(id_);
      daemon_.finish_when_stored(call_);
    } else if (!std::exchange(has_answered_, true) || is_worth_sending) {
      call_.write(later(&Follower::read));
    } else {
      read();
    }
  }

  [[noreturn]] void refuse_pruned() const {
    throw core::Refusal{
        core::Refusal::Code::not_found,
        fmt::format("the output of attempt {} of {} has been removed: only a task's "
                    "first and latest attempts are kept (see limits.log_size)",
                    call_.request.attempt(), *pruned_task_)};
  }

  const Daemon& daemon_;
  ReadLogsCall& call_;
  core::GroupId id_;
  Ending ending_;
  std::uint32_t group_attempt_;
  std::map<core::AttemptKey, std::uint64_t> resumed_;
  runtime::LogMerge merge_;  // A worker has it while a read is under way.
  std::map<core::AttemptKey, runtime::LogExtent> news_;
  LogHints hints_;
  std::optional<keeper::Stream> joined_as_;  // Joined streams pass for the one that is asked for.
  std::optional<runtime::LogTurns> turns_;   // With a grouping.
  bool turns_await_end_ = false;             // Which attempts are the last is known only then.
  core::TaskIndex noted_ = 0;                // `turns_` has heard of the tasks before this one.
  // For each task, the first attempt whose end has yet to be noted.
  std::vector<std::uint32_t> next_attempt_;
  std::vector<std::string> notices_;
  core::TaskCounts counts_;
  Progress told_;
  bool are_counts_due_ = false;
  runtime::Timer pace_{daemon_.supervisor.loop()};
  std::uint32_t task_count_ = 0;
  bool may_grow_ = false;
  core::TaskIndex scanned_ = 0;  // Tasks from here on have yet to be scanned.
  std::optional<std::string> pruned_task_;
  bool is_owner_ = false;
  bool is_busy_ = true;
  bool has_more_ = false;
  bool has_answered_ = false;
  bool is_complete_ = false;  // No more news will come.
  bool frees_owner_ = false;
  std::optional<v1::Group> final_;
};

}  // namespace

void serve(const Daemon& daemon, ReadLogsCall& call) {
  const Target target = Target::parse(call.request.target());
  // A follower's last answer describes the other tasks too.
  const runtime::TaskChoice choice{.name = call.request.follow() ? "" : target.task};
  daemon.supervisor.with_tasks(call, target, choice, [&, target](const core::Group& group, auto) {
    std::make_shared<Follower>(daemon, call, group, target.task)->start(group);
  });
}

void serve(const Daemon& daemon, AcknowledgeLogsCall& call) {
  const Target target = Target::parse_group(call.request.group());
  daemon.supervisor.with_run(call, target, [&](const core::GroupRun& run) {
    for (const v1::LogCursor& cursor : call.request.delivered()) {
      daemon.supervisor.keepers().acknowledge(key_of(run.id, cursor), cursor.offset());
    }
    call.finish();
  });
}

}  // namespace tether::server
