#include "server/convert/from_proto.h"

#include <fmt/format.h>
#include <algorithm>

#include <unistd.h>

#include <array>
#include <climits>

#include "common/diagnosis/diagnoser.h"
#include "common/text.h"
#include "daemon/cluster/address.h"

namespace tether::server {
namespace {

template <typename Repeated>
auto to_vector(const Repeated& field) {
  return std::vector(field.begin(), field.end());
}

// The core's enumeration is numbered as the wire's is, and the wire's 0 stands for its first value.
template <typename Enum>
Enum enum_from(const char* field, int value, int highest) {
  if (value < 0 || value > highest) {
    throw core::Refusal{core::Refusal::Code::invalid,
                        fmt::format("{}: this daemon knows no value {}", field, value)};
  }
  return static_cast<Enum>(std::max(value, 1));
}

void check_pattern(std::string_view field, const std::string& pattern) {
  if (const auto error = pattern.empty() ? std::nullopt : diagnosis::pattern_error(pattern)) {
    throw core::Refusal{core::Refusal::Code::invalid,
                        fmt::format("{}: {}: {}", field, common::in_quotes(pattern), *error)};
  }
}

core::Readiness readiness_from(const v1::Readiness& ready) {
  check_pattern("ready.log", ready.log());
  return {ready.notify(), ready.port(), ready.http(), ready.log(), to_vector(ready.command())};
}

core::Liveness liveness_from(const v1::Liveness& message) {
  core::Liveness live{message.port(), message.http(), to_vector(message.command())};
  if (message.has_every()) live.every = from_proto(message.every());
  if (message.failures() != 0) live.failures = message.failures();
  return live;
}

core::Rendezvous rendezvous_from(const v1::Rendezvous& message) {
  core::Rendezvous rendezvous{.nodes = message.nodes(),
                              .host = message.host(),
                              .address = message.address(),
                              .authority = message.authority(),
                              .certificate = message.certificate(),
                              .key = message.key(),
                              .job_key = message.job_key(),
                              .user = message.user(),
                              .password = message.password()};
  if (message.has_hosts_etcd()) rendezvous.hosts_etcd = message.hosts_etcd();
  cluster::read_url(message.url(), rendezvous);
  rendezvous.min_nodes = message.min_nodes();
  if (message.has_node_rank()) rendezvous.node_rank = message.node_rank();
  if (message.has_timeout()) rendezvous.timeout = from_proto(message.timeout());
  if (message.has_lease()) rendezvous.lease = from_proto(message.lease());
  if (std::array<char, HOST_NAME_MAX + 1> name{};
      rendezvous.host.empty() && ::gethostname(name.data(), HOST_NAME_MAX) == 0) {
    rendezvous.host = name.data();
  }
  return rendezvous;
}

}  // namespace

core::Duration from_proto(const google::protobuf::Duration& duration) {
  // Far enough out to be refused, and near enough not to overflow.
  constexpr std::int64_t kBound = 1'000'000'000;
  if (duration.nanos() < 0) return core::Duration{duration.nanos()};
  return std::chrono::seconds{std::clamp(duration.seconds(), -kBound, kBound)} +
         core::Duration{duration.nanos()};
}

core::WallTime from_proto(const google::protobuf::Timestamp& time) {
  constexpr std::int64_t kBound = 9'000'000'000;  // The year 2255. Little more would overflow.
  return core::WallTime{std::chrono::seconds{std::clamp<std::int64_t>(time.seconds(), 0, kBound)} +
                        core::Duration{time.nanos()}};
}

core::Surroundings from_proto(const v1::Surroundings& message) {
  core::Surroundings surroundings{.environment = to_vector(message.environment()),
                                  .cpu_affinity = to_vector(message.cpu_affinity()),
                                  .declared = to_vector(message.declared()),
                                  .templates = to_vector(message.templates())};
  if (!message.cwd().empty()) surroundings.cwd = message.cwd();
  if (message.has_umask()) surroundings.umask = message.umask();
  if (message.has_nice()) surroundings.nice = message.nice();
  for (const v1::ResourceLimit& limit : message.limits()) {
    surroundings.limits.push_back({limit.resource(), limit.soft(), limit.hard()});
  }
  return surroundings;
}

core::ResourceSpec from_proto(const v1::ResourceSpec& spec) {
  using Kind = core::ResourceKind;
  switch (spec.what_case()) {
    case v1::ResourceSpec::kPath:
      return {spec.name(), Kind::path, spec.path()};
    case v1::ResourceSpec::kShm:
      return {spec.name(), Kind::shm, spec.shm()};
    case v1::ResourceSpec::kCommand:
      return {spec.name(), Kind::command, "", to_vector(spec.command().command()),
              from_proto_if(spec.command().has_timeout(), spec.command().timeout())};
    case v1::ResourceSpec::kCallback:
      return {spec.name(), Kind::callback};
    case v1::ResourceSpec::WHAT_NOT_SET:
      break;
  }
  throw core::Refusal{core::Refusal::Code::invalid,
                      "resource: give a path, shared memory or a command"};
}

core::TaskSpec from_proto(const v1::TaskSpec& spec) {
  core::TaskSpec task{
      .name = spec.name(),
      .command = to_vector(spec.command()),
      .replicas = spec.replicas(),
      .env = to_vector(spec.env()),
      .cwd = spec.cwd(),
      .timeout = from_proto_if(spec.has_timeout(), spec.timeout()),
      .open_stdin = spec.open_stdin(),
      .stdin_replica = spec.stdin_replica(),
      .kind = enum_from<core::TaskKind>("kind", spec.kind(), v1::TaskKind_MAX),
      .after = to_vector(spec.after()),
      .ready = readiness_from(spec.ready()),
      .heartbeat = from_proto_if(spec.has_heartbeat(), spec.heartbeat()),
      .restart = enum_from<core::RestartPolicy>("restart", spec.restart(), v1::RestartPolicy_MAX),
      .stop_main_only = spec.stop_main_only(),
      .stop_all_at_once = spec.stop_all_at_once(),
      .again_on = to_vector(spec.again_on()),
      .gpus = spec.gpus(),
      .items = to_vector(spec.items()),
      .quota = {spec.memory(), spec.cpus(), spec.max_processes()}};
  if (spec.has_ready_timeout()) task.ready_timeout = from_proto(spec.ready_timeout());
  if (spec.has_max_restarts()) task.max_restarts = spec.max_restarts();
  if (spec.has_restart_delay()) task.restart_delay = from_proto(spec.restart_delay());
  if (spec.has_healthy_after()) task.healthy_after = from_proto(spec.healthy_after());
  task.numa_binding = spec.numa_binding();
  task.has_columns = spec.columns();
  task.timeout_percent = spec.timeout_percent();
  task.templates = to_vector(spec.templates());
  task.watch = to_vector(spec.watch());
  if (spec.has_live()) task.live = liveness_from(spec.live());
  if (spec.has_grace()) task.grace = from_proto(spec.grace());
  if (spec.stop_signal() != 0) task.stop_signal = spec.stop_signal();
  if (spec.has_terminal()) task.terminal = {spec.terminal().rows(), spec.terminal().columns()};
  if (spec.has_surroundings()) task.surroundings = from_proto(spec.surroundings());
  return task;
}

core::GroupSpec from_proto(const v1::GroupSpec& spec) {
  core::GroupSpec group{.name = spec.name(),
                        .surroundings = from_proto(spec.surroundings()),
                        .keep_going = spec.keep_going(),
                        .timeout = from_proto_if(spec.has_timeout(), spec.timeout()),
                        .max_parallel = spec.max_parallel(),
                        .log_dir = spec.log_dir(),
                        .stall = from_proto_if(spec.has_stall(), spec.stall()),
                        .warn_on_stall = spec.warn_on_stall(),
                        .max_restarts = spec.max_restarts(),
                        .max_same_failures = spec.max_same_failures(),
                        .queue = spec.queue(),
                        .priority = spec.priority(),
                        .free_ports = to_vector(spec.free_ports())};
  if (spec.has_rendezvous()) group.rendezvous = rendezvous_from(spec.rendezvous());
  group.min_free_memory = spec.min_free_memory();
  if (spec.has_settle()) group.settle = from_proto(spec.settle());
  group.when_stuck = enum_from<core::WhenStuck>("when_stuck", spec.when_stuck(), v1::WhenStuck_MAX);
  if (spec.has_stall_floor()) group.stall_floor = from_proto(spec.stall_floor());
  check_pattern("stall_match", group.stall_match = spec.stall_match());
  for (const v1::ResourceSpec& cleanup : spec.cleanups())
    group.cleanups.push_back(from_proto(cleanup));
  for (const v1::SourceFile& file : spec.files()) {
    group.files.push_back({file.path(), file.digest(), file.env_file()});
  }
  return group;
}

}  // namespace tether::server
