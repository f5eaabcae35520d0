#include "daemon/store/codec.h"

#include <bit>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "daemon/core/changes.h"

namespace tether::store {
namespace {

using nlohmann::json;

// For each struct, `Fields<T>::each(row, visit)` calls `visit(name, field)`.
template <typename T>
struct Fields;

#define TETHER_FIELD(field) visit(#field, row.field);
#define TETHER_STORED(Type, ...)                                           \
  template <>                                                              \
  struct Fields<core::Type> {                                              \
    static void each(auto& row, auto visit) {                              \
      NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(TETHER_FIELD, __VA_ARGS__)) \
    }                                                                      \
  }

TETHER_STORED(ProcessId, pid, start_ticks);
TETHER_STORED(ResourceLimit, resource, soft, hard);
TETHER_STORED(Surroundings, environment, cwd, umask, limits, nice, cpu_affinity);
TETHER_STORED(Account, id, name, gid, groups);
TETHER_STORED(TerminalSize, rows, columns);
TETHER_STORED(Readiness, notify, port, http, log, command);
TETHER_STORED(Quota, memory, cpus, processes);
TETHER_STORED(ResourceSpec, name, kind, path, command, timeout);
TETHER_STORED(TaskSpec, name, command, replicas, env, cwd, timeout, grace, stop_signal, terminal,
              open_stdin, surroundings, request_id, kind, after, ready, ready_timeout, heartbeat,
              restart, max_restarts, restart_delay, healthy_after, stop_main_only, gpus, items,
              quota, gpu_shares, first_gpu);
TETHER_STORED(Rendezvous, endpoints, job, nodes, node_rank, timeout, lease, host, address, uses_tls,
              authority, certificate, key);
TETHER_STORED(GroupSpec, name, surroundings, keep_going, timeout, max_parallel, log_dir, request_id,
              hold_output, stall, warn_on_stall, settle, max_restarts, queue, priority, free_ports,
              cleanups, account, rendezvous);
TETHER_STORED(Cause, kind, task, exit_code, signal, message, evidence, host);
TETHER_STORED(Symptom, message, is_explicit, printed_at, victim, out_of_memory, last_lines, place);
TETHER_STORED(Exit, code, signal, at, wall);
TETHER_STORED(Usage, cpu_time, peak_rss, stragglers, output_bytes, dropped_bytes, disk_bytes);
TETHER_STORED(Chore, attempt, deadline, overdue);
TETHER_STORED(PastAttempt, attempt, cause, started_at, ended_at, output_bytes);
TETHER_STORED(Task, state, attempt, pid, keeper, started_at, began, told_at, kill_at, signal_at,
              exit, failure, failed_at, symptom, gone, usage, gpu_share, ready, notified,
              probe_passed, probe, status, warned_at, retried, restart_asked, interrupted, restarts,
              restart_at, earlier);
TETHER_STORED(Resource, id, name, kind, path, command, timeout, is_scratch, is_declared, task,
              member, surroundings, request_id, state, error, chore);
TETHER_STORED(TaskCounts, pending, running, succeeded, failed, interrupted, skipped);
TETHER_STORED(TaskRef, group, task);
TETHER_STORED(Haste, grace, kill_by);
TETHER_STORED(StoredStacks, chore, time, reason);
TETHER_STORED(Now, time, wall);
TETHER_STORED(Place, summary, waiting, is_known, key, full_key, threads);
TETHER_STORED(Sighting, task, place);
TETHER_STORED(Roster::Entry, id, host, first_rank);
TETHER_STORED(Roster, convener, nodes, node_rank, world_size, master_address);
TETHER_STORED(Verdict, attempt, cause, first_failure, restarts);
TETHER_STORED(Round, master_port, troubled_at, echoed_at, interruption, succeeded, has_stalled,
              wants_stacks, sightings, quiet, verdict);
TETHER_STORED(Witness, rank, task);
TETHER_STORED(NodeReport, attempt, port, is_silent, is_done, has_left, is_final, cause, is_decisive,
              deciding_rank, stops, wants_stacks, interruption, has_testified, witnesses, sightings,
              quiet_ranks);
TETHER_STORED(Node, version, host, address, nodes, node_rank, replicas, seen, error, called,
              convener, report);
TETHER_STORED(GroupRun, id, name, command, account, user, parent, owner, state, attempt, created_at,
              started_at, ended_at, counts, stragglers, dropped_bytes, disk_bytes, ports,
              resource_peak, is_batch, queue, priority, awaited, wanted_gpus, gpus, holds_slot,
              paused_for, paused_since, deadline, cause, decided_at, first_failure,
              first_failure_at, deciding_task, must_stop, settle_until, stuck_task, stack_evidence,
              haste, outsiders_until, warned_at, stacks, stored_stacks, restart_asked, is_final,
              restarts, last_restart_request, earlier, node, roster, round, outcome, report);
TETHER_STORED(LockId, member, ticket);
TETHER_STORED(Lock, id, thread, name, is_write, fence, since);
TETHER_STORED(GuardTable, fd, shortest);
TETHER_STORED(Member, id, name, uid, processes, lease, request_id, group, task, task_name,
              is_opener, is_detached, stop, stop_by, guards, expired_guards, locks);
TETHER_STORED(QueueSettings, slots, paused);
TETHER_STORED(Counters, group, resource, member, fence);

template <typename T, template <typename...> typename Template>
constexpr bool kIsA = false;
template <template <typename...> typename Template, typename... Arguments>
constexpr bool kIsA<Template<Arguments...>, Template> = true;

template <typename T>
constexpr bool kIsScalar =
    std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::string>;

// MessagePack is written directly: a task's row is encoded several times in its life, and a tree of
// JSON values would cost more than the rest of the commit.
void put_head(std::string& out, unsigned char type, std::uint64_t value, int bytes) {
  out += static_cast<char>(type);
  while (bytes-- > 0) out += static_cast<char>(value >> (8 * bytes));
}

void put_text(std::string& out, std::string_view text) {
  if (text.size() < 32) {
    put_head(out, 0xa0 | text.size(), 0, 0);
  } else {
    put_head(out, 0xdb, text.size(), 4);
  }
  out += text;
}

// What is empty takes no room. No field of these kinds has another default, but for the working
// folder, which is never empty.
template <typename T>
bool is_left_out(const T& value) {
  if constexpr (kIsA<T, std::optional>) return !value;
  if constexpr (kIsA<T, std::vector> || std::is_same_v<T, std::string>) return value.empty();
  if constexpr (std::is_same_v<T, core::Symptom>) return value == T{};
  if constexpr (std::is_same_v<T, core::Round>)
    return value.master_port == 0 && !value.troubled_at && !value.verdict &&
           value.interruption.empty();
  if constexpr (std::is_same_v<T, core::Chore>) return value.attempt == 0;
  return false;
}

template <typename T>
void pack(std::string& out, const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    put_text(out, value);
  } else if constexpr (std::is_same_v<T, bool>) {
    put_head(out, value ? 0xc3 : 0xc2, 0, 0);
  } else if constexpr (std::is_same_v<T, double>) {
    put_head(out, 0xcb, std::bit_cast<std::uint64_t>(value), 8);
  } else if constexpr (kIsScalar<T>) {
    const auto bits = static_cast<std::uint64_t>(value);
    put_head(out, bits < 128 ? bits : std::is_signed_v<T> ? 0xd3 : 0xcf, bits, bits < 128 ? 0 : 8);
  } else if constexpr (kIsA<T, std::chrono::duration>) {
    pack(out, value.count());
  } else if constexpr (kIsA<T, std::chrono::time_point>) {
    pack(out, value.time_since_epoch());
  } else if constexpr (kIsA<T, std::optional>) {
    pack(out, *value);
  } else if constexpr (kIsA<T, std::vector>) {
    put_head(out, 0xdd, value.size(), 4);
    for (const auto& item : value) pack(out, item);
  } else {
    put_head(out, 0xde, 0, 2);
    const std::size_t count = out.size() - 1;  // No struct has 256 fields.
    Fields<T>::each(value, [&](const char* name, const auto& field) {
      if (is_left_out(field)) return;
      ++out[count];
      put_text(out, name);
      pack(out, field);
    });
  }
}

template <typename T>
void unpack(const json& packed, T& value) {
  if constexpr (kIsScalar<T>) {
    packed.get_to(value);
  } else if constexpr (kIsA<T, std::chrono::duration> || kIsA<T, std::chrono::time_point>) {
    value = T{core::Duration{packed.get<std::int64_t>()}};
  } else if constexpr (kIsA<T, std::optional>) {
    unpack(packed, value.emplace());
  } else if constexpr (kIsA<T, std::vector>) {
    for (const json& item : packed.get_ref<const json::array_t&>()) {
      unpack(item, value.emplace_back());
    }
  } else {
    const auto& map = packed.get_ref<const json::object_t&>();
    Fields<T>::each(value, [&](const char* name, auto& field) {
      if (const auto found = map.find(name); found != map.end()) unpack(found->second, field);
    });
  }
}

}  // namespace

template <typename Row>
std::string encode(const Row& row) {
  std::string bytes;
  pack(bytes, row);
  return bytes;
}

template <typename Row>
std::optional<Row> decode(std::string_view bytes) {
  try {
    Row row;
    unpack(json::from_msgpack(bytes), row);
    return row;
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

#define TETHER_ROW(Type)                          \
  template std::string encode(const core::Type&); \
  template std::optional<core::Type> decode(std::string_view)

TETHER_ROW(GroupSpec);
TETHER_ROW(TaskSpec);
TETHER_ROW(GroupRun);
TETHER_ROW(Task);
TETHER_ROW(Resource);
TETHER_ROW(Member);
TETHER_ROW(QueueSettings);
TETHER_ROW(Counters);
TETHER_ROW(Node);
TETHER_ROW(Verdict);

}  // namespace tether::store
