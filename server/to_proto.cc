#include "server/to_proto.h"

#include <algorithm>

#include "common/text.h"

namespace tether::server {
namespace {

using common::to_utf8;

// The core's enumerations are numbered as the wire's are; the last of each is checked here.
static_assert(core::number(core::GroupState::interrupted) == v1::GroupState_MAX);
static_assert(core::number(core::TaskState::lost) == v1::TaskState_MAX);
static_assert(core::number(core::CauseKind::interrupt) == v1::CauseKind_MAX);

void set_cause(const core::Cause& cause, v1::Cause& message) {
  message.set_kind(static_cast<v1::CauseKind>(cause.kind));
  message.set_task(cause.task);
  if (cause.exit_code) message.set_exit_code(*cause.exit_code);
  if (cause.signal) message.set_signal(*cause.signal);
  message.set_message(to_utf8(cause.message));
  for (const std::string& line : cause.evidence) message.add_evidence(to_utf8(line));
}

void set_counts(const core::TaskCounts& counts, v1::TaskCounts& message) {
  message.set_total(counts.total());
  message.set_pending(counts.pending);
  message.set_running(counts.running);
  message.set_succeeded(counts.succeeded);
  message.set_failed(counts.failed);
  message.set_interrupted(counts.interrupted);
  message.set_skipped(counts.skipped);
}

void set_task(const core::Group& group, core::TaskIndex index, v1::Task& message) {
  const core::Task& task = group.tasks[index];
  message.set_name(group.task_name(index));
  message.set_index(index);
  message.set_state(static_cast<v1::TaskState>(task.state));
  message.set_attempt(task.attempt);
  if (task.pid) message.set_pid(*task.pid);
  message.set_ready(task.pid.has_value());
  if (task.started_at) to_proto(*task.started_at, *message.mutable_started_at());
  if (task.exit) {
    if (task.exit->code) message.set_exit_code(*task.exit->code);
    if (task.exit->signal) message.set_signal(*task.exit->signal);
    to_proto(task.exit->wall, *message.mutable_ended_at());
  }
  if (task.usage.cpu_time) {
    message.set_cpu_seconds(std::chrono::duration<double>{*task.usage.cpu_time}.count());
  }
  if (task.usage.peak_rss) message.set_peak_rss_bytes(*task.usage.peak_rss);
  message.set_stragglers(task.usage.stragglers);
  message.set_dropped_bytes(task.usage.dropped_bytes);
  if (task.failure) set_cause(*task.failure, *message.mutable_failure());
}

void set_resource(const core::Resource& resource, v1::Resource& message) {
  message.set_id(number(resource.id));
  message.set_name(to_utf8(resource.name));
  message.set_kind(static_cast<v1::ResourceKind>(resource.kind));
  message.set_state(static_cast<v1::ResourceState>(resource.state));
  message.set_error(to_utf8(resource.error));
}

}  // namespace

void to_proto(core::WallTime time, google::protobuf::Timestamp& message) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time.time_since_epoch());
  message.set_seconds(seconds.count());
  message.set_nanos(static_cast<int>((time.time_since_epoch() - seconds).count()));
}

void to_proto(const core::LoggedEvent& event, v1::Event& message) {
  message.set_seq(event.seq);
  to_proto(event.time, *message.mutable_time());
  message.set_group(number(event.group));
  message.set_task(event.task);
  message.set_type(event.type);
  message.set_state(event.state);
  message.set_message(to_utf8(event.message));
}

void to_proto(const core::GroupRun& run, v1::Group& message) {
  message.set_id(number(run.id));
  message.set_name(run.name);
  message.set_state(static_cast<v1::GroupState>(run.state));
  message.set_attempt(run.attempt);
  if (const std::optional<int> code = run.exit_code()) message.set_exit_code(*code);
  to_proto(run.created_at, *message.mutable_created_at());
  if (run.started_at) to_proto(*run.started_at, *message.mutable_started_at());
  if (run.ended_at) to_proto(*run.ended_at, *message.mutable_ended_at());
  if (run.cause) set_cause(*run.cause, *message.mutable_cause());
  message.set_first_failure(run.first_failure);
  set_counts(run.counts, *message.mutable_counts());
  message.set_stragglers(run.stragglers);
  message.set_dropped_bytes(run.dropped_bytes);
  message.mutable_command()->Add(run.command.begin(), run.command.end());
  if (run.parent) message.set_parent(number(run.parent->group));
  if (run.outcome) message.set_outcome(static_cast<v1::GroupState>(*run.outcome));
}

std::string to_proto(const core::Group& group, v1::Group& message, core::TaskIndex first,
                     core::TaskIndex count) {
  to_proto(group.run, message);
  const std::size_t end = std::min(group.tasks.size(), std::size_t{first} + count);
  for (core::TaskIndex task = first; task < end; ++task)
    set_task(group, task, *message.add_tasks());
  for (const auto& [id, resource] : group.resources)
    set_resource(resource, *message.add_resources());
  return end < group.tasks.size() ? std::to_string(end) : "";
}

}  // namespace tether::server
