#include <filesystem>
#include <random>

#include <fmt/format.h>
#include "client/src/wire/convert.h"
#include "common/paths.h"
#include "common/text.h"
#include "tether/error.h"

namespace tether::detail {
namespace {

namespace fs = std::filesystem;

fs::path absolute(const std::string& path, const std::string& what) {
  const std::optional<std::string> start = path.starts_with('/') ? "/" : common::working_folder();
  if (!start) {
    throw Error(ErrorCode::failed_precondition,
                fmt::format("cannot tell where {} {} is: the working folder has been removed", what,
                            common::in_quotes(path)));
  }
  return fs::path{*start} / path;
}

std::string with_real_parent(std::string path) {
  path.erase(std::max<std::size_t>(path.find_last_not_of('/') + 1, 1));
  const fs::path whole = absolute(path, "the path");
  const bool has_own_name = whole.filename() != "." && whole.filename() != "..";
  std::error_code error;
  const fs::path real = fs::weakly_canonical(has_own_name ? whole.parent_path() : whole, error);
  if (error) return whole.lexically_normal();
  return has_own_name ? real / whole.filename() : real;
}

void set_readiness(const Readiness& ready, v1::Readiness& wire) {
  wire.set_notify(ready.notify);
  wire.set_port(checked_text(ready.port, "the port"));
  wire.set_http(checked_text(ready.http, "the HTTP path"));
  wire.set_log(checked_text(ready.log, "the pattern"));
  for (const std::string& argument : ready.command) wire.add_command(argument);
}

void set_liveness(const Liveness& live, v1::Liveness& wire) {
  wire.set_port(checked_text(live.port, "the port"));
  wire.set_http(checked_text(live.http, "the HTTP path"));
  for (const std::string& argument : live.command) wire.add_command(argument);
  if (live.every) *wire.mutable_every() = to_wire(*live.every);
  wire.set_failures(live.failures);
}

}  // namespace

std::string checked_text(std::string_view text, std::string_view what) {
  std::string converted = common::to_utf8(text);
  if (converted != text) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{} {} is not valid UTF-8", what, common::in_quotes(text)));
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
  for (const std::string& name : surroundings.declared) wire.add_declared(name);
  for (const std::string& name : surroundings.templates) wire.add_templates(name);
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
    wire.add_env()->append(key).append("=").append(value);
  }
  for (const std::string& name : task.templates) wire.add_templates(name);
  wire.set_cwd(task.cwd);
  if (task.timeout) *wire.mutable_timeout() = to_wire(*task.timeout);
  if (task.grace) *wire.mutable_grace() = to_wire(*task.grace);
  wire.set_stop_signal(task.stop_signal);
  if (task.terminal) *wire.mutable_terminal() = to_wire(*task.terminal);
  wire.set_open_stdin(task.open_stdin);
  if (task.surroundings) *wire.mutable_surroundings() = to_wire(*task.surroundings);
  // These two enums are numbered as the wire's are, which begin with an unspecified value.
  wire.set_kind(static_cast<v1::TaskKind>(static_cast<int>(task.kind) + 1));
  wire.set_restart(static_cast<v1::RestartPolicy>(static_cast<int>(task.restart) + 1));
  for (const std::string& name : task.after) wire.add_after(checked_text(name, "the task name"));
  set_readiness(task.ready, *wire.mutable_ready());
  if (task.live) set_liveness(*task.live, *wire.mutable_live());
  for (const std::string& pattern : task.watch) wire.add_watch(pattern);
  if (task.ready_timeout) *wire.mutable_ready_timeout() = to_wire(*task.ready_timeout);
  if (task.heartbeat) *wire.mutable_heartbeat() = to_wire(*task.heartbeat);
  if (task.max_restarts) wire.set_max_restarts(*task.max_restarts);
  if (task.restart_delay) *wire.mutable_restart_delay() = to_wire(*task.restart_delay);
  if (task.healthy_after) *wire.mutable_healthy_after() = to_wire(*task.healthy_after);
  wire.set_stop_main_only(task.stop_scope == StopScope::main);
  wire.set_stop_all_at_once(task.stop_scope == StopScope::all);
  wire.set_stdin_replica(task.stdin_replica);
  wire.mutable_again_on()->Add(task.again_on.begin(), task.again_on.end());
  wire.set_gpus(task.gpus);
  for (const std::string& item : task.items) wire.add_items(item);
  wire.set_columns(task.columns);
  wire.set_timeout_percent(task.timeout_percent);
  wire.set_memory(task.memory);
  wire.set_cpus(task.cpus);
  wire.set_max_processes(task.max_processes);
  wire.set_numa_binding(checked_text(task.numa_binding, "the NUMA binding"));
  return wire;
}

v1::ResourceSpec to_wire(const Cleanup& cleanup) {
  if (!cleanup.path.empty() + !cleanup.shm.empty() + !cleanup.command.empty() != 1) {
    throw Error(ErrorCode::invalid_argument,
                "a clean-up needs exactly one of a path, a name of shared memory and a command, "
                "which may not be empty");
  }
  v1::ResourceSpec wire;
  wire.set_name(checked_text(cleanup.name, "the resource name"));
  if (!cleanup.path.empty()) wire.set_path(with_real_parent(cleanup.path));
  if (!cleanup.shm.empty()) wire.set_shm(cleanup.shm);
  for (const std::string& word : cleanup.command) wire.mutable_command()->add_command(word);
  if (wire.has_command() && cleanup.timeout) {
    *wire.mutable_command()->mutable_timeout() = to_wire(*cleanup.timeout);
  }
  return wire;
}

static v1::Rendezvous to_wire(const Rendezvous& rendezvous) {
  v1::Rendezvous wire;
  wire.set_url(checked_text(rendezvous.url, "the rendezvous"));
  wire.set_nodes(rendezvous.nodes);
  wire.set_min_nodes(rendezvous.min_nodes);
  if (rendezvous.node_rank) wire.set_node_rank(*rendezvous.node_rank);
  if (rendezvous.timeout) *wire.mutable_timeout() = to_wire(*rendezvous.timeout);
  if (rendezvous.lease) *wire.mutable_lease() = to_wire(*rendezvous.lease);
  wire.set_host(checked_text(rendezvous.host, "the node's name"));
  wire.set_address(checked_text(rendezvous.address, "the node's address"));
  wire.set_authority(checked_text(rendezvous.authority, "the authority"));
  wire.set_certificate(checked_text(rendezvous.certificate, "the certificate"));
  wire.set_key(common::to_utf8(rendezvous.key));
  wire.set_job_key(rendezvous.job_key);
  if (rendezvous.hosts_etcd) wire.set_hosts_etcd(*rendezvous.hosts_etcd);
  wire.set_user(checked_text(rendezvous.user, "etcd's user"));
  wire.set_password(rendezvous.password);
  return wire;
}

v1::GroupSpec to_wire(const GroupSpec& group) {
  v1::GroupSpec wire;
  wire.set_name(checked_text(group.name, "the group name"));
  for (const TaskSpec& task : group.tasks) *wire.add_tasks() = to_wire(task);
  if (group.surroundings) *wire.mutable_surroundings() = to_wire(*group.surroundings);
  wire.set_keep_going(group.keep_going);
  if (group.timeout) *wire.mutable_timeout() = to_wire(*group.timeout);
  wire.set_max_parallel(group.max_parallel);
  wire.set_min_free_memory(group.min_free_memory);
  if (!group.log_dir.empty()) wire.set_log_dir(absolute(group.log_dir, "the log folder").string());
  if (group.stall) *wire.mutable_stall() = to_wire(*group.stall);
  wire.set_warn_on_stall(group.on_stall == OnStall::warn);
  if (group.settle) *wire.mutable_settle() = to_wire(*group.settle);
  wire.set_when_stuck(static_cast<v1::WhenStuck>(static_cast<int>(group.when_stuck) + 1));
  if (group.stall_floor) *wire.mutable_stall_floor() = to_wire(*group.stall_floor);
  wire.set_stall_match(checked_text(group.stall_match, "the pattern of stall_match"));
  wire.set_max_restarts(group.max_restarts);
  wire.set_max_same_failures(group.max_same_failures);
  wire.set_queue(checked_text(group.queue, "the queue name"));
  wire.set_priority(group.priority);
  if (group.start_at) {
    const auto second = std::chrono::floor<std::chrono::seconds>(*group.start_at);
    wire.mutable_start_at()->set_seconds(second.time_since_epoch().count());
    wire.mutable_start_at()->set_nanos(to_wire(*group.start_at - second).nanos());
  }
  if (group.delay) *wire.mutable_delay() = to_wire(*group.delay);
  if (group.rendezvous) *wire.mutable_rendezvous() = to_wire(*group.rendezvous);
  for (const std::string& name : group.after) wire.add_after(checked_text(name, "the group name"));
  for (const std::string& name : group.free_ports) {
    wire.add_free_ports(checked_text(name, "the variable"));
  }
  for (const SourceFile& source : group.files) {
    v1::SourceFile& file = *wire.add_files();
    file.set_path(source.path);
    file.set_digest(checked_text(source.digest, "the digest"));
    file.set_env_file(source.env_file);
  }
  for (const Cleanup& cleanup : group.cleanups) *wire.add_cleanups() = to_wire(cleanup);
  return wire;
}

}  // namespace tether::detail
