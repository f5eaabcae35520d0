// RPCs that deliver output.

#include "daemon/runtime/log_merge.h"
#include "server/ending.h"
#include "server/handlers.h"
#include "server/to_proto.h"

namespace tether::server {
namespace {

using core::Target;

core::AttemptKey key_of(core::GroupId group, const v1::LogCursor& cursor) {
  return {group, core::Role::task, cursor.task_index(), cursor.attempt()};
}

runtime::LogFilter filter_of(const v1::ReadLogsRequest& request, core::GroupId group) {
  runtime::LogFilter filter;
  if (request.has_tail()) filter.tail = request.tail();
  if (request.stream() == v1::OUTPUT_STREAM_STDOUT) filter.stream = keeper::Stream::out;
  if (request.stream() == v1::OUTPUT_STREAM_STDERR) filter.stream = keeper::Stream::err;
  for (const v1::LogCursor& cursor : request.resume()) {
    filter.resume[key_of(group, cursor)] = cursor.offset();
  }
  return filter;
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
        merge_(daemon.supervisor.layout(), filter_of(call.request, id_)) {}

  void start(const core::Group& group) {
    const core::TaskRange tasks = ending_.tasks(group);
    check_attempt(group, tasks);
    concluded_.resize(tasks.end);
    for (core::TaskIndex task = tasks.begin; task < tasks.end; ++task) note(group, task, true);
    call_.keep(daemon_.lifetime.hold_reading());
    daemon_.supervisor.watch(call_, id_, [self = shared_from_this()](auto& changed, auto task) {
      if (self->call_.request.follow()) self->on_change(changed, task);
    });
    is_complete_ = !call_.request.follow();
    on_change(group, std::nullopt);
  }

 private:
  void check_attempt(const core::Group& group, core::TaskRange tasks) const {
    const std::uint32_t wanted = call_.request.attempt();
    for (core::TaskIndex task = tasks.begin; task < tasks.end; ++task) {
      if (wanted <= group.tasks[task].attempt) return;
    }
    throw core::Refusal{core::Refusal::Code::not_found,
                        "there is no attempt " + std::to_string(wanted) + " of that"};
  }

  void note(const core::Group& group, core::TaskIndex index, bool is_initial) {
    const core::Task& task = group.tasks[index];
    concluded_.resize(std::max<std::size_t>(concluded_.size(), index + 1));
    if (task.state == core::TaskState::pending || concluded_[index] == task.attempt) return;
    const bool is_final = task.gone || has_ended(task.state);
    if (is_final) concluded_[index] = task.attempt;
    if (is_initial && is_final && task.usage.output_bytes == 0) return;
    runtime::LogExtent& extent = news_[group.attempt_of(index)];
    extent = {.task = group.task_name(index),
              .started_at = task.started_at.value_or(core::WallTime{}),
              .end = task.usage.output_bytes,
              .is_final = is_final,
              .is_initial = is_initial || extent.is_initial};
  }

  void on_change(const core::Group& group, std::optional<core::TaskIndex> task) {
    const core::TaskRange tasks = ending_.tasks(group);
    task_count_ = tasks.end - tasks.begin;
    if (task && tasks.contains(*task)) note(group, *task, false);
    if (!is_complete_ && ending_.has_come(group)) {
      is_complete_ = true;
      frees_owner_ =
          has_ended(group.run.state) && group.run.owner && group.run.owner->pid == call_.peer.pid;
      to_proto(group, final_.emplace());
    }
    // Later, so that all the changes of one step are read together.
    if (!std::exchange(is_busy_, true)) daemon_.supervisor.loop().post(later(&Follower::read));
  }

  runtime::Action later(void (Follower::*step)()) {
    return call_.guard([self = shared_from_this(), step] { ((*self).*step)(); });
  }

  void read() {
    if (news_.empty() && !has_more_) {
      if (is_complete_ || !has_answered_) return send({});
      is_busy_ = false;
      return;
    }
    runtime::Supervisor& supervisor = daemon_.supervisor;
    runtime::offload(
        supervisor.loop(), supervisor.file_workers(), call_,
        [this, news = std::exchange(news_, {})] {
          for (const auto& [key, extent] : news) merge_.extend(key, extent);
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
    response.set_acknowledge(batch.wants_acknowledgement);
    for (runtime::LogChunk& chunk : batch.chunks)
      set_chunk(std::move(chunk), *response.add_chunks());
    if (is_complete_ && news_.empty() && !has_more_) {
      if (final_) *response.mutable_group() = std::move(*final_);
      if (frees_owner_) daemon_.supervisor.forget_owner(id_);
      daemon_.finish_when_stored(call_);
    } else if (!std::exchange(has_answered_, true) || !batch.chunks.empty()) {
      call_.write(later(&Follower::read));
    } else {
      read();
    }
  }

  const Daemon& daemon_;
  ReadLogsCall& call_;
  core::GroupId id_;
  Ending ending_;
  runtime::LogMerge merge_;  // A worker has it while a read is under way.
  std::map<core::AttemptKey, runtime::LogExtent> news_;
  std::vector<std::uint32_t> concluded_;  // For each task, the last attempt whose end was noted.
  std::uint32_t task_count_ = 0;
  bool is_busy_ = false;
  bool has_more_ = false;
  bool has_answered_ = false;
  bool is_complete_ = false;  // No more news will come.
  bool frees_owner_ = false;
  std::optional<v1::Group> final_;
};

}  // namespace

void serve(const Daemon& daemon, ReadLogsCall& call) {
  const Target target = Target::parse(call.request.target());
  daemon.supervisor.with_group(call, target, [&, target](const core::Group& group) {
    std::make_shared<Follower>(daemon, call, group, target.task)->start(group);
  });
}

void serve(const Daemon& daemon, AcknowledgeLogsCall& call) {
  const Target target = Target::parse_group(call.request.group());
  daemon.supervisor.with_group(call, target, [&](const core::Group& group) {
    for (const v1::LogCursor& cursor : call.request.delivered()) {
      daemon.supervisor.keepers().acknowledge(key_of(group.id(), cursor), cursor.offset());
    }
    call.finish();
  });
}

}  // namespace tether::server
