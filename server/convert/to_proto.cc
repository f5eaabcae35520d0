#include "server/convert/to_proto.h"

#include <algorithm>

#include "common/batch/item_command.h"
#include "common/text.h"
#include "daemon/runtime/loop/loop.h"

namespace tether::server {
namespace {

using common::to_utf8;

// The core's enumerations are numbered as the wire's are; the last of each is checked here.
static_assert(core::number(core::GroupState::interrupted) == v1::GroupState_MAX);
static_assert(core::number(core::TaskState::lost) == v1::TaskState_MAX);
static_assert(core::number(core::CauseKind::interrupt) == v1::CauseKind_MAX);
static_assert(core::number(core::TaskKind::setup) == v1::TaskKind_MAX);
static_assert(core::number(core::ResourceKind::callback) == v1::ResourceKind_MAX);
static_assert(core::number(core::ResourceState::kept) == v1::ResourceState_MAX);

void set_stuck(const core::Stuck& stuck, v1::Stuck& message) {
  message.set_task(stuck.task);
  if (stuck.rank) message.set_rank(*stuck.rank);
  to_proto(stuck.since, *message.mutable_since());
  message.set_summary(to_utf8(stuck.summary));
  for (const std::string& sentence : stuck.evidence) message.add_evidence(to_utf8(sentence));
}

template <typename Repeated>
void add_attempts(const std::vector<core::PastAttempt>& attempts, Repeated& messages) {
  for (const core::PastAttempt& attempt : attempts) {
    v1::Attempt& message = *messages.Add();
    message.set_attempt(attempt.attempt);
    if (attempt.cause) to_proto(*attempt.cause, *message.mutable_cause());
    to_proto(attempt.ended_at, *message.mutable_ended_at());
  }
}

void set_task(const core::Group& group, core::TaskIndex index, v1::Task& message) {
  const core::TaskAttempt& attempt = group.attempt(index);
  message.set_name(group.task_name(index));
  message.set_index(index);
  message.set_state(static_cast<v1::TaskState>(group.tasks[index].state));
  message.set_attempt(attempt.number);
  if (attempt.pid) message.set_pid(*attempt.pid);
  message.set_ready(attempt.readiness.is_ready);
  if (attempt.started_at) to_proto(*attempt.started_at, *message.mutable_started_at());
  if (attempt.exit) {
    if (attempt.exit->code) message.set_exit_code(*attempt.exit->code);
    if (attempt.exit->signal) message.set_signal(*attempt.exit->signal);
    to_proto(attempt.exit->wall, *message.mutable_ended_at());
  }
  if (attempt.usage.cpu_time) {
    message.set_cpu_seconds(std::chrono::duration<double>{*attempt.usage.cpu_time}.count());
  }
  if (attempt.usage.peak_rss) message.set_peak_rss_bytes(*attempt.usage.peak_rss);
  message.set_stragglers(attempt.usage.stragglers);
  message.set_dropped_bytes(attempt.usage.dropped_bytes);
  if (attempt.failure) to_proto(*attempt.failure, *message.mutable_failure());
  if (attempt.failure) message.set_same_failures(group.tasks[index].same_failures);
  message.set_kind(static_cast<v1::TaskKind>(group.spec_of(index).kind));
  message.set_victim(group.is_linked() && attempt.symptom.victim != core::Victim::no);
  if (attempt.status) message.set_status(to_utf8(*attempt.status));
  for (const std::string& gpu : group.gpus_of(index)) message.add_gpus(gpu);
  if (const core::WatchedTask* watched = group.watched(index);
      watched != nullptr && attempt.pid && !attempt.exit) {
    to_proto(runtime::now().time - watched->signs.last_sign(), *message.mutable_silent_for());
  }
  if (group.spec_of(index).is_batch())
    message.set_item(common::shorten(common::item_text(group.item_of(index)), 1000));
  message.set_waiting_for(group.waiting_for(index));
  add_attempts(group.tasks[index].earlier, *message.mutable_earlier_attempts());
  message.set_last_error(to_utf8(attempt.symptom.message));
}

}  // namespace

void to_proto(core::WallTime time, google::protobuf::Timestamp& message) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time.time_since_epoch());
  message.set_seconds(seconds.count());
  message.set_nanos(static_cast<int>((time.time_since_epoch() - seconds).count()));
}

void to_proto(core::Duration duration, google::protobuf::Duration& message) {
  message.set_seconds(duration / std::chrono::seconds{1});
  message.set_nanos(static_cast<int>((duration % std::chrono::seconds{1}).count()));
}

void to_proto(const core::Cause& cause, v1::Cause& message) {
  message.set_kind(static_cast<v1::CauseKind>(cause.kind));
  message.set_task(cause.task);
  if (cause.exit_code) message.set_exit_code(*cause.exit_code);
  if (cause.signal) message.set_signal(*cause.signal);
  message.set_message(to_utf8(cause.message));
  message.set_host(to_utf8(cause.host));
  if (cause.rank) message.set_rank(*cause.rank);
  message.set_host_fault(cause.host_fault);
  for (const std::string& line : cause.evidence) message.add_evidence(to_utf8(line));
}

void to_proto(const core::TaskCounts& counts, v1::TaskCounts& message) {
  message.set_total(counts.total());
  message.set_pending(counts.pending);
  message.set_running(counts.running);
  message.set_succeeded(counts.succeeded);
  message.set_failed(counts.failed);
  message.set_interrupted(counts.interrupted);
  message.set_skipped(counts.skipped);
  message.set_more_items(counts.may_grow);
}

void to_proto(const core::Resource& resource, v1::Resource& message) {
  message.set_id(number(resource.id));
  message.set_name(to_utf8(resource.name));
  message.set_kind(static_cast<v1::ResourceKind>(resource.kind));
  message.set_state(static_cast<v1::ResourceState>(resource.state));
  message.set_error(to_utf8(resource.error));
  message.set_detail(to_utf8(detail_of(resource)));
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
  message.set_attempt(run.attempt.number);
  if (const std::optional<int> code = run.exit_code()) message.set_exit_code(*code);
  to_proto(run.created_at, *message.mutable_created_at());
  if (run.started_at) to_proto(*run.started_at, *message.mutable_started_at());
  if (run.ended_at) to_proto(*run.ended_at, *message.mutable_ended_at());
  if (run.attempt.cause) to_proto(*run.attempt.cause, *message.mutable_cause());
  message.set_first_failure(run.attempt.first_failure);
  for (const std::string& note : run.attempt.notes) message.add_notes(to_utf8(note));
  to_proto(run.counts, *message.mutable_counts());
  message.set_stragglers(run.totals.stragglers);
  message.set_dropped_bytes(run.totals.dropped_bytes);
  message.mutable_command()->Add(run.command.begin(), run.command.end());
  if (run.parent) message.set_parent(number(run.parent->group));
  if (run.outcome) message.set_outcome(static_cast<v1::GroupState>(*run.outcome));
  message.set_resource_peak(*run.resource_peak);
  message.set_queue(run.placement->queue);
  message.set_priority(run.placement->priority);
  message.set_waiting_for(run.waiting_for());
  if (run.state == core::GroupState::queued && run.placement->start_at)
    to_proto(*run.placement->start_at, *message.mutable_start_at());
  message.mutable_gpus()->Add(run.placement->gpus.begin(), run.placement->gpus.end());
  add_attempts(run.restarts.earlier, *message.mutable_earlier_attempts());
  message.set_stored_stacks(static_cast<std::uint32_t>(run.stacks->finished().size()));
  message.set_batch(run.is_batch);
  message.set_user(to_utf8(run.user));
  message.set_file(run.file);
  for (std::size_t i = 0; i < std::min(run.port_names.size(), run.ports.size()); ++i) {
    if (run.ports[i] == 0) continue;
    v1::FreePort& port = *message.add_ports();
    port.set_name(run.port_names[i]);
    port.set_port(run.ports[i]);
  }
  if (run.sampling->stuck) set_stuck(*run.sampling->stuck, *message.mutable_stuck());
}

std::string to_proto(const core::Group& group, v1::Group& message, TaskPage page,
                     core::TaskIndex end) {
  to_proto(group.run, message);
  for (const core::SourceFile& source : group.spec.files) {
    v1::SourceFile& file = *message.add_files();
    file.set_path(source.path);
    file.set_digest(source.digest);
    file.set_env_file(source.is_env_file);
  }
  for (const auto& [id, resource] : group.resources->all)
    to_proto(resource, *message.add_resources());
  for (const auto& [id, known] : group.members->all) {
    v1::Member& member = *message.add_members();
    member.set_id(number(id));
    member.set_name(known.name);
    member.set_pid(known.process.pid);
    if (known.task) member.set_task(group.task_name(*known.task));
  }
  for (core::TaskIndex index = page.first; index < group.tasks.size(); ++index) {
    if (index == end) return std::to_string(index);
    const core::Task& task = group.tasks[index];
    const bool is_wanted =
        !page.troubled_only || task.is_troubled() || (page.with_retried && !task.earlier.empty());
    if (task.has_left() || !is_wanted) continue;
    if (page.size-- == 0) return std::to_string(index);
    set_task(group, index, *message.add_tasks());
  }
  return "";
}

}  // namespace tether::server
