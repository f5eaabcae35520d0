#include "client/src/convert.h"

#include <filesystem>
#include <random>

#include "common/text.h"
#include "tether/error.h"

namespace tether::detail {
namespace {

// The library's enums are numbered as the wire's are.
static_assert(static_cast<int>(GroupState::interrupted) == v1::GroupState_MAX);
static_assert(static_cast<int>(TaskState::lost) == v1::TaskState_MAX);
static_assert(static_cast<int>(CauseKind::interrupt) == v1::CauseKind_MAX);
static_assert(static_cast<int>(ResourceKind::path) == v1::ResourceKind_MAX);
static_assert(static_cast<int>(ResourceState::failed) == v1::ResourceState_MAX);

template <typename Enum>
Enum enum_from_wire(int value, int highest) {
  return value > 0 && value <= highest ? static_cast<Enum>(value) : Enum::unknown;
}

template <typename T>
std::optional<T> if_set(bool is_set, T value) {
  return is_set ? std::optional<T>{std::move(value)} : std::nullopt;
}

Time from_wire(const google::protobuf::Timestamp& time) {
  return Time{std::chrono::seconds{time.seconds()} + std::chrono::nanoseconds{time.nanos()}};
}

Cause from_wire(const v1::Cause& cause) {
  return {.kind = enum_from_wire<CauseKind>(cause.kind(), v1::CauseKind_MAX),
          .task = cause.task(),
          .exit_code = if_set(cause.has_exit_code(), cause.exit_code()),
          .signal = if_set(cause.has_signal(), cause.signal()),
          .message = cause.message(),
          .evidence = {cause.evidence().begin(), cause.evidence().end()}};
}

ResourceStatus from_wire(const v1::Resource& resource) {
  return {.id = resource.id(),
          .name = resource.name(),
          .kind = enum_from_wire<ResourceKind>(resource.kind(), v1::ResourceKind_MAX),
          .state = enum_from_wire<ResourceState>(resource.state(), v1::ResourceState_MAX),
          .error = resource.error()};
}

TaskCounts from_wire(const v1::TaskCounts& counts) {
  return {.total = counts.total(),
          .pending = counts.pending(),
          .running = counts.running(),
          .succeeded = counts.succeeded(),
          .failed = counts.failed(),
          .interrupted = counts.interrupted(),
          .skipped = counts.skipped()};
}

std::string absolute_log_dir(const std::string& folder) {
  std::error_code error;
  std::string path = std::filesystem::absolute(folder, error);
  if (error) {
    throw Error(ErrorCode::failed_precondition, "cannot tell where the log folder " +
                                                    common::in_quotes(folder) +
                                                    " is: " + error.message());
  }
  return path;
}

}  // namespace

std::string checked_text(std::string_view text, std::string_view what) {
  std::string converted = common::to_utf8(text);
  if (converted != text) {
    throw Error(ErrorCode::invalid_argument,
                std::string{what} + " " + common::in_quotes(text) + " is not valid UTF-8");
  }
  return converted;
}

std::string random_request_id() {
  // The default source is an instruction that some processors get wrong, and others trap.
  std::random_device source{"/dev/urandom"};
  std::string id;
  for (int word = 0; word < 4; ++word) {
    for (unsigned bits = source(), digit = 0; digit < 8; ++digit, bits >>= 4) {
      id += "0123456789abcdef"[bits & 15];
    }
  }
  return id;
}

google::protobuf::Duration to_wire(Duration duration) {
  google::protobuf::Duration wire;
  wire.set_seconds(duration / std::chrono::seconds{1});
  wire.set_nanos(static_cast<std::int32_t>((duration % std::chrono::seconds{1}).count()));
  return wire;
}

v1::TerminalSize to_wire(TerminalSize size) {
  v1::TerminalSize wire;
  wire.set_rows(size.rows);
  wire.set_columns(size.columns);
  return wire;
}

v1::Surroundings to_wire(const Surroundings& surroundings) {
  v1::Surroundings wire;
  for (const std::string& entry : surroundings.environment) wire.add_environment(entry);
  wire.set_cwd(surroundings.cwd);
  if (surroundings.umask) wire.set_umask(*surroundings.umask);
  for (const ResourceLimit& limit : surroundings.limits) {
    v1::ResourceLimit& added = *wire.add_limits();
    added.set_resource(limit.resource);
    added.set_soft(limit.soft);
    added.set_hard(limit.hard);
  }
  if (surroundings.nice) wire.set_nice(*surroundings.nice);
  for (const unsigned cpu : surroundings.cpu_affinity) wire.add_cpu_affinity(cpu);
  return wire;
}

v1::TaskSpec to_wire(const TaskSpec& task) {
  v1::TaskSpec wire;
  wire.set_name(checked_text(task.name, "the task name"));
  for (const std::string& argument : task.command) wire.add_command(argument);
  wire.set_replicas(task.replicas);
  for (const auto& [key, value] : task.env) {
    if (key.empty() || key.find('=') != std::string::npos) {
      throw Error(ErrorCode::invalid_argument,
                  common::in_quotes(key) + " cannot name a variable: it is empty or holds \"=\"");
    }
    wire.add_env(key + '=' + value);
  }
  wire.set_cwd(task.cwd);
  if (task.timeout) *wire.mutable_timeout() = to_wire(*task.timeout);
  if (task.grace) *wire.mutable_grace() = to_wire(*task.grace);
  wire.set_stop_signal(task.stop_signal);
  if (task.terminal) *wire.mutable_terminal() = to_wire(*task.terminal);
  wire.set_open_stdin(task.open_stdin);
  if (task.surroundings) *wire.mutable_surroundings() = to_wire(*task.surroundings);
  return wire;
}

v1::GroupSpec to_wire(const GroupSpec& group) {
  v1::GroupSpec wire;
  wire.set_name(checked_text(group.name, "the group name"));
  for (const TaskSpec& task : group.tasks) *wire.add_tasks() = to_wire(task);
  *wire.mutable_surroundings() =
      to_wire(group.surroundings ? *group.surroundings : Surroundings::current());
  wire.set_keep_going(group.keep_going);
  if (group.timeout) *wire.mutable_timeout() = to_wire(*group.timeout);
  wire.set_max_parallel(group.max_parallel);
  if (!group.log_dir.empty()) wire.set_log_dir(absolute_log_dir(group.log_dir));
  return wire;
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
          .failure = if_set(task.has_failure(), from_wire(task.failure()))};
}

GroupStatus summary_from_wire(const v1::Group& group) {
  return {.id = group.id(),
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
                            enum_from_wire<GroupState>(group.outcome(), v1::GroupState_MAX))};
}

GroupStatus from_wire(const v1::Group& group) {
  GroupStatus status = summary_from_wire(group);
  for (const v1::Task& task : group.tasks()) status.tasks.push_back(from_wire(task));
  for (const v1::Resource& resource : group.resources()) {
    status.resources.push_back(from_wire(resource));
  }
  return status;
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
          .store_error = daemon.store_error()};
}

}  // namespace tether::detail
