#include "client/src/wire/convert.h"
#include "client/src/wire/parse_group.h"
#include "tether/error.h"

namespace tether::detail {
namespace {

// The library's enums are numbered as the wire's are.
static_assert(static_cast<int>(GroupState::interrupted) == v1::GroupState_MAX);
static_assert(static_cast<int>(TaskState::lost) == v1::TaskState_MAX);
static_assert(static_cast<int>(CauseKind::interrupt) == v1::CauseKind_MAX);
static_assert(static_cast<int>(ResourceKind::callback) == v1::ResourceKind_MAX);
static_assert(static_cast<int>(ResourceState::kept) == v1::ResourceState_MAX);

template <typename Enum>
Enum enum_from_wire(int value, int highest) {
  return value > 0 && value <= highest ? static_cast<Enum>(value) : Enum::unknown;
}

template <typename T>
std::optional<T> if_set(bool is_set, T value) {
  return is_set ? std::optional<T>{std::move(value)} : std::nullopt;
}

Stuck stuck_from(const v1::Stuck& stuck) {
  return {.task = stuck.task(),
          .rank = if_set(stuck.has_rank(), stuck.rank()),
          .since = from_wire(stuck.since()),
          .summary = stuck.summary(),
          .evidence = {stuck.evidence().begin(), stuck.evidence().end()}};
}

template <typename Wire>
std::vector<Attempt> attempts_from(const Wire& attempts) {
  std::vector<Attempt> converted;
  for (const v1::Attempt& attempt : attempts) {
    converted.push_back({.attempt = attempt.attempt(),
                         .cause = if_set(attempt.has_cause(), from_wire(attempt.cause())),
                         .ended_at = from_wire(attempt.ended_at())});
  }
  return converted;
}

TaskKind kind_from(v1::TaskKind kind) {
  if (kind == v1::TASK_KIND_SERVICE) return TaskKind::service;
  return kind == v1::TASK_KIND_SETUP ? TaskKind::setup : TaskKind::job;
}

}  // namespace

Duration from_wire(const google::protobuf::Duration& duration) {
  return std::chrono::seconds{duration.seconds()} + Duration{duration.nanos()};
}

Time from_wire(const google::protobuf::Timestamp& time) {
  return Time{std::chrono::seconds{time.seconds()} + Duration{time.nanos()}};
}

Cause from_wire(const v1::Cause& cause) {
  return {.kind = enum_from_wire<CauseKind>(cause.kind(), v1::CauseKind_MAX),
          .task = cause.task(),
          .exit_code = if_set(cause.has_exit_code(), cause.exit_code()),
          .signal = if_set(cause.has_signal(), cause.signal()),
          .message = cause.message(),
          .evidence = {cause.evidence().begin(), cause.evidence().end()},
          .host = cause.host(),
          .rank = if_set(cause.has_rank(), cause.rank()),
          .host_fault = cause.host_fault()};
}

ResourceStatus from_wire(const v1::Resource& resource) {
  return {.id = resource.id(),
          .name = resource.name(),
          .kind = enum_from_wire<ResourceKind>(resource.kind(), v1::ResourceKind_MAX),
          .state = enum_from_wire<ResourceState>(resource.state(), v1::ResourceState_MAX),
          .error = resource.error(),
          .detail = resource.detail()};
}

TaskCounts from_wire(const v1::TaskCounts& counts) {
  return {.total = counts.total(),
          .pending = counts.pending(),
          .running = counts.running(),
          .succeeded = counts.succeeded(),
          .failed = counts.failed(),
          .interrupted = counts.interrupted(),
          .skipped = counts.skipped(),
          .more_items = counts.more_items()};
}

TaskStatus from_wire(const v1::Task& task) {
  return {.name = task.name(),
          .index = task.index(),
          .state = enum_from_wire<TaskState>(task.state(), v1::TaskState_MAX),
          .attempt = task.attempt(),
          .pid = if_set(task.has_pid(), task.pid()),
          .ready = task.ready(),
          .exit_code = if_set(task.has_exit_code(), task.exit_code()),
          .signal = if_set(task.has_signal(), task.signal()),
          .started_at = if_set(task.has_started_at(), from_wire(task.started_at())),
          .ended_at = if_set(task.has_ended_at(), from_wire(task.ended_at())),
          .cpu_seconds = if_set(task.has_cpu_seconds(), task.cpu_seconds()),
          .peak_rss_bytes = if_set(task.has_peak_rss_bytes(), task.peak_rss_bytes()),
          .stragglers = task.stragglers(),
          .dropped_bytes = task.dropped_bytes(),
          .failure = if_set(task.has_failure(), from_wire(task.failure())),
          .kind = kind_from(task.kind()),
          .victim = task.victim(),
          .status = if_set(task.has_status(), task.status()),
          .gpus = {task.gpus().begin(), task.gpus().end()},
          .silent_for = if_set(task.has_silent_for(), from_wire(task.silent_for())),
          .item = if_set(task.has_item(), task.item()),
          .waiting_for = task.waiting_for(),
          .earlier_attempts = attempts_from(task.earlier_attempts()),
          .last_error = task.last_error(),
          .rss_bytes = if_set(task.has_rss_bytes(), task.rss_bytes()),
          .last_line = task.last_line(),
          .same_failures = task.same_failures(),
          .host = task.host()};
}

GroupStatus summary_from_wire(const v1::Group& group) {
  GroupStatus status{
      .id = group.id(),
      .name = group.name(),
      .state = enum_from_wire<GroupState>(group.state(), v1::GroupState_MAX),
      .attempt = group.attempt(),
      .exit_code = if_set(group.has_exit_code(), group.exit_code()),
      .created_at = if_set(group.has_created_at(), from_wire(group.created_at())),
      .started_at = if_set(group.has_started_at(), from_wire(group.started_at())),
      .ended_at = if_set(group.has_ended_at(), from_wire(group.ended_at())),
      .cause = if_set(group.has_cause(), from_wire(group.cause())),
      .first_failure = group.first_failure(),
      .counts = from_wire(group.counts()),
      .stragglers = group.stragglers(),
      .dropped_bytes = group.dropped_bytes(),
      .command = {group.command().begin(), group.command().end()},
      .parent = if_set(group.parent() != 0, group.parent()),
      .outcome = if_set(group.outcome() != v1::GROUP_STATE_UNSPECIFIED,
                        enum_from_wire<GroupState>(group.outcome(), v1::GroupState_MAX)),
      .resource_peak = group.resource_peak(),
      .queue = group.queue(),
      .priority = group.priority(),
      .waiting_for = group.waiting_for(),
      .gpus = {group.gpus().begin(), group.gpus().end()},
      .earlier_attempts = attempts_from(group.earlier_attempts()),
      .stored_stacks = group.stored_stacks(),
      .batch = group.batch(),
      .user = group.user(),
      .restricted = group.restricted(),
      .stuck = if_set(group.has_stuck(), stuck_from(group.stuck())),
      .notes = {group.notes().begin(), group.notes().end()}};
  for (const v1::FreePort& port : group.ports()) status.ports[port.name()] = port.port();
  status.file = group.file();
  status.start_at = if_set(group.has_start_at(), from_wire(group.start_at()));
  for (const v1::SourceFile& file : group.files()) {
    status.files.push_back({file.path(), file.digest(), file.env_file()});
  }
  return status;
}

GroupStatus from_wire(const v1::Group& group) {
  GroupStatus status = summary_from_wire(group);
  for (const v1::Task& task : group.tasks()) status.tasks.push_back(from_wire(task));
  for (const v1::Resource& resource : group.resources()) {
    status.resources.push_back(from_wire(resource));
  }
  for (const v1::Member& member : group.members()) {
    status.members.push_back({member.id(), member.name(), member.pid(), member.task()});
  }
  for (const v1::Node& node : group.nodes()) {
    status.nodes.push_back(
        {node.host(), node.first_rank(), node.ranks(),
         if_set(node.error().empty(), enum_from_wire<GroupState>(node.state(), v1::GroupState_MAX)),
         node.error()});
  }
  return status;
}

GroupStatus parse_group(const std::string& bytes) {
  v1::Group group;
  if (!group.ParseFromString(bytes) || group.id() == 0) {
    throw Error(ErrorCode::data_loss, "the group's description is damaged");
  }
  return from_wire(group);
}

LogChunk from_wire(v1::LogChunk&& chunk) {
  return {
      .task = std::move(*chunk.mutable_task()),
      .task_index = chunk.cursor().task_index(),
      .attempt = chunk.cursor().attempt(),
      .offset = chunk.cursor().offset(),
      .stream = chunk.stream() == v1::OUTPUT_STREAM_STDERR ? OutputStream::err : OutputStream::out,
      .time = from_wire(chunk.time()),
      .data = std::move(*chunk.mutable_data()),
      .dropped = chunk.dropped(),
      .last = chunk.last()};
}

Event from_wire(const v1::Event& event) {
  return {.seq = event.seq(),
          .time = from_wire(event.time()),
          .group = event.group(),
          .task = event.task(),
          .type = event.type(),
          .state = event.state(),
          .message = event.message()};
}

DaemonStatus from_wire(const v1::GetDaemonResponse& daemon) {
  return {.pid = daemon.pid(),
          .address = daemon.address(),
          .home = daemon.home(),
          .version = daemon.version(),
          .started_at = from_wire(daemon.started_at()),
          .live_groups = daemon.live_groups(),
          .on_demand = daemon.on_demand(),
          .store_error = daemon.store_error(),
          .gpus = {daemon.gpus().begin(), daemon.gpus().end()},
          .no_limits = daemon.no_limits(),
          .multi_user = daemon.multi_user(),
          .remote_address = daemon.remote_address(),
          .metrics_address = daemon.metrics_address(),
          .caller = daemon.caller(),
          .caller_is_admin = daemon.caller_is_admin()};
}

}  // namespace tether::detail
