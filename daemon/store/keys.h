// The key under which each field is stored. A released key never changes, and is never used for
// anything else. A field that a row lacks takes its default, so a new field needs no migration.
#pragma once

#include <concepts>
#include <type_traits>

#include "daemon/core/model/changes.h"

namespace tether::store {

// Each `keys_of` calls `key(name, field)` for the fields of a row. The row is const when it is
// written, and not when it is read.
template <typename Row, typename T>
concept Is = std::same_as<std::remove_const_t<Row>, T>;

// Calls `visit` with the value inside.
template <typename Part, typename T>
void open(const core::Owned<Part, T>& owned, auto visit) {
  visit(*owned);
}
template <typename Part, typename T>
void open(core::Owned<Part, T>& owned, auto visit) {
  T value = *owned;
  visit(value);
  owned = core::Owned<Part, T>{std::move(value)};
}

// The fields of an attempt that only a group on several nodes has. They are a map of their own.
template <typename Attempt>
struct NodeFields {
  Attempt& attempt;
  bool is_used = false;
};

// Specs.

void keys_of(Is<core::ResourceLimit> auto& row, auto key) {
  key("resource", row.resource);
  key("soft", row.soft);
  key("hard", row.hard);
}

void keys_of(Is<core::Surroundings> auto& row, auto key) {
  key("environment", row.environment);
  key("cwd", row.cwd);
  key("umask", row.umask);
  key("limits", row.limits);
  key("nice", row.nice);
  key("cpu_affinity", row.cpu_affinity);
  key("declared", row.declared);
  key("templates", row.templates);
}

void keys_of(Is<core::Account> auto& row, auto key) {
  key("id", row.id);
  key("name", row.name);
  key("gid", row.gid);
  key("groups", row.groups);
}

void keys_of(Is<core::TerminalSize> auto& row, auto key) {
  key("rows", row.rows);
  key("columns", row.columns);
}

void keys_of(Is<core::Readiness> auto& row, auto key) {
  key("notify", row.notify);
  key("port", row.port);
  key("http", row.http);
  key("log", row.log);
  key("command", row.command);
}

void keys_of(Is<core::Liveness> auto& row, auto key) {
  key("port", row.port);
  key("http", row.http);
  key("command", row.command);
  key("every", row.every);
  key("failures", row.failures);
}

void keys_of(Is<core::Predecessor> auto& row, auto key) {
  key("id", row.id);
  key("name", row.name);
}

void keys_of(Is<core::Quota> auto& row, auto key) {
  key("memory", row.memory);
  key("cpus", row.cpus);
  key("processes", row.processes);
}

void keys_of(Is<core::ResourceSpec> auto& row, auto key) {
  key("name", row.name);
  key("kind", row.kind);
  key("path", row.path);
  key("command", row.command);
  key("timeout", row.timeout);
}

void keys_of(Is<core::TaskRange> auto& row, auto key) {
  key("begin", row.begin);
  key("end", row.end);
}

void keys_of(Is<core::TaskSpec> auto& row, auto key) {
  key("name", row.name);
  key("command", row.command);
  key("replicas", row.replicas);
  key("env", row.env);
  key("cwd", row.cwd);
  key("timeout", row.timeout);
  key("grace", row.grace);
  key("stop_signal", row.stop_signal);
  key("terminal", row.terminal);
  key("open_stdin", row.open_stdin);
  key("stdin_replica", row.stdin_replica);
  key("surroundings", row.surroundings);
  key("request_id", row.request_id);
  key("kind", row.kind);
  key("after", row.after);
  key("ready", row.ready);
  key("ready_timeout", row.ready_timeout);
  key("heartbeat", row.heartbeat);
  key("restart", row.restart);
  key("max_restarts", row.max_restarts);
  key("restart_delay", row.restart_delay);
  key("healthy_after", row.healthy_after);
  key("stop_main_only", row.stop_main_only);
  key("stop_all_at_once", row.stop_all_at_once);
  key("again_on", row.again_on);
  key("gpus", row.gpus);
  key("items", row.items);
  key("has_columns", row.has_columns);
  key("timeout_percent", row.timeout_percent);
  key("quota", row.quota);
  key("numa_binding", row.numa_binding);
  key("watch", row.watch);
  key("live", row.live);
  key("is_extra", row.is_extra);
  key("gpu_shares", row.gpu_shares);
  key("first_gpu", row.first_gpu);
  key("templates", row.templates);
  key("places", row.in_group.places);
  key("presence", row.in_group.presence);
  key("revision", row.in_group.revision);
  key("item_numbers", row.item_numbers);
}

void keys_of(Is<core::Rendezvous> auto& row, auto key) {
  key("endpoints", row.endpoints);
  key("job", row.job);
  key("nodes", row.nodes);
  key("node_rank", row.node_rank);
  key("timeout", row.timeout);
  key("lease", row.lease);
  key("host", row.host);
  key("address", row.address);
  key("uses_tls", row.uses_tls);
  key("authority", row.authority);
  key("certificate", row.certificate);
  key("key", row.key);
  key("job_key", row.job_key);
  key("hosts_etcd", row.hosts_etcd);
  key("user", row.user);
  key("password", row.password);
  key("min_nodes", row.min_nodes);
}

void keys_of(Is<core::SourceFile> auto& row, auto key) {
  key("path", row.path);
  key("digest", row.digest);
  key("is_env_file", row.is_env_file);
}

void keys_of(Is<core::PlannedChange> auto& row, auto key) {
  key("task", row.task);
  key("action", row.action);
  key("reason", row.reason);
}

void keys_of(Is<core::LastApply> auto& row, auto key) {
  key("request_id", row.request_id);
  key("plan", row.plan);
}

void keys_of(Is<core::GroupSpec> auto& row, auto key) {
  key("name", row.name);
  key("surroundings", row.surroundings);
  key("keep_going", row.keep_going);
  key("timeout", row.timeout);
  key("max_parallel", row.max_parallel);
  key("log_dir", row.log_dir);
  key("request_id", row.request_id);
  key("hold_output", row.hold_output);
  key("join_streams", row.join_streams);
  key("keep_output", row.keep_output);
  key("stall", row.stall);
  key("warn_on_stall", row.warn_on_stall);
  key("settle", row.settle);
  key("max_same_failures", row.max_same_failures);
  key("max_restarts", row.max_restarts);
  key("queue", row.queue);
  key("priority", row.priority);
  key("free_ports", row.free_ports);
  key("cleanups", row.cleanups);
  key("account", row.account);
  key("rendezvous", row.rendezvous);
  key("when_stuck", row.when_stuck);
  key("stall_floor", row.stall_floor);
  key("stall_match", row.stall_match);
  key("files", row.files);
  key("min_free_memory", row.min_free_memory);
  key("last_apply", row.last_apply);
  key("after", row.after);
}

// Tasks and resources.

void keys_of(Is<core::ProcessId> auto& row, auto key) {
  key("pid", row.pid);
  key("start_ticks", row.start_ticks);
}

void keys_of(Is<core::Cause> auto& row, auto key) {
  key("kind", row.kind);
  key("task", row.task);
  key("exit_code", row.exit_code);
  key("signal", row.signal);
  key("message", row.message);
  key("evidence", row.evidence);
  key("host", row.host);
  key("rank", row.rank);
  key("host_fault", row.host_fault);
}

void keys_of(Is<diagnosis::Collective> auto& row, auto key) {
  key("process_group", row.process_group);
  key("work", row.work);
  key("operation", row.operation);
  key("size", row.size);
  key("last_enqueued", row.last_enqueued);
  key("last_completed", row.last_completed);
  key("missing", row.missing);
}

void keys_of(Is<core::Symptom> auto& row, auto key) {
  key("message", row.message);
  key("is_explicit", row.is_explicit);
  key("printed_at", row.printed_at);
  key("victim", row.victim);
  key("out_of_memory", row.out_of_memory);
  key("last_lines", row.last_lines);
  key("place", row.place);
  key("host_fault", row.host_fault);
  key("evidence", row.evidence);
  key("collectives", row.collectives);
  key("rank", row.rank);
  key("fault", row.fault);
  key("rank_signal", row.rank_signal);
}

void keys_of(Is<core::Exit> auto& row, auto key) {
  key("code", row.code);
  key("signal", row.signal);
  key("at", row.at);
  key("wall", row.wall);
}

void keys_of(Is<core::Usage> auto& row, auto key) {
  key("cpu_time", row.cpu_time);
  key("peak_rss", row.peak_rss);
  key("stragglers", row.stragglers);
  key("output_bytes", row.output_bytes);
  key("dropped_bytes", row.dropped_bytes);
  key("disk_bytes", row.disk_bytes);
}

void keys_of(Is<core::HelperJob> auto& row, auto key) {
  key("attempt", row.attempt);
  key("deadline", row.deadline);
  key("overdue", row.overdue);
}

void keys_of(Is<core::PastAttempt> auto& row, auto key) {
  key("attempt", row.attempt);
  key("cause", row.cause);
  key("started_at", row.started_at);
  key("ended_at", row.ended_at);
  key("output_bytes", row.output_bytes);
}

void keys_of(Is<core::TaskAttempt::Outgoing> auto& row, auto key) {
  key("turn", row.turn);
  key("grace", row.grace);
  key("stop_signal", row.stop_signal);
  key("stop_main_only", row.stop_main_only);
  key("stop_all_at_once", row.stop_all_at_once);
}

void keys_of(Is<core::Task> auto& row, auto key) {
  auto& attempt = row.attempt;
  key("state", row.state);
  key("restarts", row.restarts);
  key("earlier", row.earlier);
  key("same_failures", row.same_failures);
  key("attempt", attempt.number);
  key("pid", attempt.pid);
  key("keeper", attempt.keeper);
  key("started_at", attempt.started_at);
  key("began", attempt.began);
  key("gpu_share", attempt.gpu_share);
  key("slot", attempt.slot);
  key("status", attempt.status);
  key("ready", attempt.readiness.is_ready);
  key("notified", attempt.readiness.notified);
  key("probe_passed", attempt.readiness.probe_passed);
  key("probe", attempt.readiness.probe);
  key("live_failed", attempt.liveness.has_failed);
  key("live_over", attempt.liveness.is_over);
  key("launched_at", attempt.launched_at);
  key("told_at", attempt.stop.told_at);
  key("kill_at", attempt.stop.kill_at);
  key("signal_at", attempt.stop.signal_at);
  key("exit", attempt.exit);
  key("failure", attempt.failure);
  key("failed_at", attempt.failed_at);
  key("symptom", attempt.symptom);
  key("gone", attempt.gone);
  key("usage", attempt.usage);
  key("retried", attempt.restart.retried);
  key("restart_asked", attempt.restart.asked);
  key("interrupted", attempt.restart.interrupted);
  key("restart_reason", attempt.restart.reason);
  key("restart_at", attempt.restart.at);
  key("outgoing", attempt.outgoing);
  key("removed", row.is_removed);
  open(attempt.watch, [&](auto& watch) { key("warned_at", watch.warned_at); });
}

void keys_of(Is<core::Resource> auto& row, auto key) {
  key("id", row.id);
  key("name", row.name);
  key("kind", row.kind);
  key("path", row.path);
  key("command", row.command);
  key("timeout", row.timeout);
  key("is_scratch", row.is_scratch);
  key("is_declared", row.is_declared);
  key("task", row.task);
  key("member", row.member);
  key("surroundings", row.surroundings);
  key("request_id", row.request_id);
  key("state", row.state);
  key("error", row.error);
  key("chore", row.cleanup);
}

// Watched files.

void keys_of(Is<core::FileChange> auto& row, auto key) {
  key("at", row.at);
  key("path", row.path);
}

void keys_of(Is<core::FileWatcher> auto& row, auto key) {
  key("task", row.task);
  key("job", row.job);
  key("arguments", row.arguments);
  key("failures", row.failures);
  key("retry_at", row.retry_at);
  key("change", row.change);
  key("is_change_due", row.is_change_due);
}

// Samples.

void keys_of(Is<core::StillRanks> auto& row, auto key) {
  key("names", row.names);
  key("count", row.count);
  key("activity", row.activity);
  key("place", row.place);
  key("summary", row.summary);
  key("in_collective", row.in_collective);
}

void keys_of(Is<core::Standstill> auto& row, auto key) {
  key("since", row.since);
  key("longest_wait", row.longest_wait);
  key("ranks", row.ranks);
}

void keys_of(Is<core::Stuck> auto& row, auto key) {
  key("task", row.task);
  key("rank", row.rank);
  key("since", row.since);
  key("summary", row.summary);
  key("evidence", row.evidence);
}

// Nodes.

void keys_of(Is<core::Now> auto& row, auto key) {
  key("time", row.time);
  key("wall", row.wall);
}

void keys_of(Is<core::Place> auto& row, auto key) {
  key("summary", row.summary);
  key("waiting", row.waiting);
  key("is_known", row.is_known);
  key("key", row.key);
  key("full_key", row.full_key);
  key("threads", row.threads);
}

void keys_of(Is<core::StackSummary> auto& row, auto key) {
  key("task", row.task);
  key("place", row.place);
}

void keys_of(Is<core::Roster::Entry> auto& row, auto key) {
  key("id", row.id);
  key("host", row.host);
  key("first_rank", row.first_rank);
  key("grace", row.grace);
}

void keys_of(Is<core::Roster> auto& row, auto key) {
  key("convener", row.convener);
  key("nodes", row.nodes);
  key("node_rank", row.node_rank);
  key("world_size", row.world_size);
  key("master_address", row.master_address);
  key("faulty_hosts", row.faulty_hosts);
}

void keys_of(Is<core::Verdict> auto& row, auto key) {
  key("attempt", row.attempt);
  key("cause", row.cause);
  key("first_failure", row.first_failure);
  key("restarts", row.restarts);
  key("next", row.next);
  key("restart_count", row.restart_count);
  key("awaits_cleanups", row.awaits_cleanups);
}

void keys_of(Is<core::TaskEvidence> auto& row, auto key) {
  key("rank", row.rank);
  key("task", row.task);
}

void keys_of(Is<core::NodeReport> auto& row, auto key) {
  key("attempt", row.attempt);
  key("port", row.port);
  key("is_silent", row.is_silent);
  key("is_done", row.is_done);
  key("has_left", row.has_left);
  key("is_final", row.is_final);
  key("still_ranks", row.still_ranks);
  key("cause", row.cause);
  key("is_decisive", row.is_decisive);
  key("deciding_rank", row.deciding_rank);
  key("stops", row.stops);
  key("wants_stacks", row.wants_stacks);
  key("interruption", row.interruption);
  key("has_testified", row.has_all_evidence);
  key("witnesses", row.evidence);
  key("sightings", row.stacks);
  key("quiet_ranks", row.quiet_ranks);
  key("hosts_etcd", row.hosts_etcd);
  key("has_cleanups", row.has_cleanups);
  key("has_cleaned_up", row.has_cleaned_up);
  key("cleanup_failures", row.cleanup_failures);
}

void keys_of(Is<core::Node> auto& row, auto key) {
  key("version", row.version);
  key("host", row.host);
  key("address", row.address);
  key("nodes", row.nodes);
  key("node_rank", row.node_rank);
  key("replicas", row.replicas);
  key("fewest_nodes", row.fewest_nodes);
  key("grace", row.grace);
  key("may_be_spare", row.may_be_spare);
  key("seen", row.seen);
  key("error", row.error);
  key("called", row.called);
  key("convener", row.convener);
  key("report", row.report);
}

void keys_of(Is<core::Summary::Excerpt> auto& row, auto key) {
  key("node_rank", row.node_rank);
  key("report", row.report);
  key("troubled_revision", row.troubled_revision);
  key("is_lost", row.is_lost);
}

void keys_of(Is<core::Summary> auto& row, auto key) {
  key("convener", row.convener);
  key("attempt", row.attempt);
  key("master_port", row.master_port);
  key("is_silent", row.is_silent);
  key("is_settled", row.is_settled);
  key("still_ranks", row.still_ranks);
  key("excerpts", row.excerpts);
  key("restart_cause", row.restart_cause);
  key("missing_nodes", row.missing_nodes);
}

void keys_of(Is<core::Announcement> auto& row, auto key) {
  key("leads", row.leads);
  key("roll_call", row.roll_call);
  key("error", row.error);
  key("seen", row.seen);
  key("summary", row.summary);
}

template <typename Attempt>
void keys_of(const NodeFields<Attempt>& row, auto key) {
  key("interruption", row.attempt.interruption);
  key("cleanup_failures", row.attempt.cleanup_failures);
  open(row.attempt.nodes, [&](auto& nodes) {
    key("master_port", nodes.master_port);
    key("troubled_at", nodes.troubled_at);
    key("echoed_at", nodes.echoed_at);
    key("succeeded", nodes.succeeded);
    key("has_stalled", nodes.has_stalled);
    key("verdict", nodes.verdict);
    key("is_alone", nodes.is_alone);
    key("kill_at", nodes.kill_at);
    key("short_since", nodes.short_since);
  });
  open(row.attempt.watch, [&](auto& watch) {
    key("wants_stacks", watch.wants_stacks);
    key("sightings", watch.stacks);
    key("quiet", watch.quiet);
  });
}

// Groups.

void keys_of(Is<core::TaskCounts> auto& row, auto key) {
  key("pending", row.pending);
  key("running", row.running);
  key("succeeded", row.succeeded);
  key("failed", row.failed);
  key("interrupted", row.interrupted);
  key("skipped", row.skipped);
  key("may_grow", row.may_grow);
  key("removed", row.removed);
}

void keys_of(Is<core::AddedItems> auto& row, auto key) {
  key("first_item", row.first_item);
  key("first_task", row.first_task);
  key("items", row.items);
}

void keys_of(Is<core::TaskRef> auto& row, auto key) {
  key("group", row.group);
  key("task", row.task);
}

void keys_of(Is<core::StopDeadline> auto& row, auto key) {
  key("grace", row.grace);
  key("kill_by", row.kill_by);
}

void keys_of(Is<core::StoredStacks> auto& row, auto key) {
  key("chore", row.job);
  key("time", row.time);
  key("reason", row.reason);
}

void keys_of(Is<core::GroupRun> auto& row, auto key) {
  key("id", row.id);
  key("name", row.name);
  key("command", row.command);
  key("account", row.account);
  key("user", row.user);
  key("parent", row.parent);
  key("owner", row.owner);
  key("is_batch", row.is_batch);
  key("state", row.state);
  key("is_final", row.restarts.ruled_out);
  key("restarts", row.restarts.count);
  key("last_restart_request", row.restarts.last_request);
  key("earlier", row.restarts.earlier);
  key("same_failures", row.restarts.same_failures);
  key("created_at", row.created_at);
  key("started_at", row.started_at);
  key("ended_at", row.ended_at);
  key("paused_for", row.clock.paused_for);
  key("paused_since", row.clock.paused_since);
  key("deadline", row.deadline);
  key("counts", row.counts);
  key("stragglers", row.totals.stragglers);
  key("dropped_bytes", row.totals.dropped_bytes);
  key("disk_bytes", row.totals.disk_bytes);
  key("ports", row.ports);
  key("port_names", row.port_names);
  key("file", row.file);
  key("input_error", row.input_error);
  key("revision", row.revisions.latest);
  key("origin", row.origin);
  key("settled_revision", row.revisions.settled);
  key("outcome", row.outcome);
  key("report", row.report);
  open(row.placement, [&](auto& placement) {
    key("queue", placement.queue);
    key("priority", placement.priority);
    key("awaited", placement.awaited);
    key("start_at", placement.start_at);
    key("wanted_gpus", placement.wanted_gpus);
    key("gpus", placement.gpus);
    key("holds_slot", placement.holds_slot);
  });
  open(row.resource_peak, [&](auto& peak) { key("resource_peak", peak); });
  open(row.stacks, [&](auto& stacks) {
    key("stacks", stacks.job);
    key("stored_stacks", stacks.stored);
  });
  open(row.etcd, [&](auto& etcd) { key("etcd", etcd.job); });
  open(row.watchers, [&](auto& watchers) { key("watchers", watchers); });
  open(row.sampling, [&](auto& sampling) {
    key("sampler", sampling.job);
    key("sampler_failures", sampling.failures);
    key("sampler_outdated", sampling.is_outdated);
    key("has_launcher", sampling.has_launcher);
    key("longest_wait", sampling.longest_wait);
    key("standstill", sampling.standstill);
    key("stuck", sampling.stuck);
    key("still_since", sampling.still_since);
    key("times_stuck", sampling.times_stuck);
    key("stuck_stop_at", sampling.stop_at);
  });
  open(row.node, [&](auto& node) {
    key("node", node.id);
    key("roster", node.roster);
    key("next_roster", node.next_roster);
  });

  auto& attempt = row.attempt;
  key("attempt", attempt.number);
  key("cause", attempt.cause);
  key("decided_at", attempt.decided_at);
  key("first_failure", attempt.first_failure);
  key("first_failure_at", attempt.first_failure_at);
  key("deciding_task", attempt.deciding_task);
  key("settle_until", attempt.settle_until);
  key("stuck_task", attempt.stuck_task);
  key("stuck_rank", attempt.stuck_rank);
  key("stack_evidence", attempt.stack_evidence);
  key("must_stop", attempt.must_stop);
  key("haste", attempt.stop_deadline);
  key("outsiders_until", attempt.outsiders_until);
  key("restart_asked", attempt.restart_asked);
  key("notes", attempt.notes);
  open(attempt.watch, [&](auto& watch) { key("warned_at", watch.warned_at); });
  NodeFields<std::remove_reference_t<decltype(attempt)>> node_fields{
      attempt, row.node->id != core::NodeId{}};
  key("round", node_fields);
}

// Members, queues and counters.

void keys_of(Is<core::LockId> auto& row, auto key) {
  key("member", row.member);
  key("ticket", row.ticket);
}

void keys_of(Is<core::Lock> auto& row, auto key) {
  key("id", row.id);
  key("thread", row.thread);
  key("name", row.name);
  key("is_write", row.is_write);
  key("fence", row.fence);
  key("since", row.since);
}

void keys_of(Is<core::GuardTable> auto& row, auto key) {
  key("fd", row.fd);
  key("shortest", row.shortest);
}

void keys_of(Is<core::Member> auto& row, auto key) {
  key("id", row.id);
  key("name", row.name);
  key("uid", row.uid);
  key("processes", row.processes);
  key("lease", row.lease);
  key("request_id", row.request_id);
  key("group", row.group);
  key("task", row.task);
  key("task_name", row.task_name);
  key("is_opener", row.is_opener);
  key("is_detached", row.is_detached);
  key("stop", row.stop);
  key("stop_by", row.stop_by);
  key("guards", row.guards);
  key("expired_guards", row.expired_guards);
  key("locks", row.locks);
}

void keys_of(Is<core::QueueSettings> auto& row, auto key) {
  key("slots", row.slots);
  key("paused", row.paused);
}

void keys_of(Is<core::Counters> auto& row, auto key) {
  key("group", row.group);
  key("resource", row.resource);
  key("member", row.member);
  key("fence", row.fence);
}

}  // namespace tether::store
