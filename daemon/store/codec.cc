#include "daemon/store/codec.h"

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
TETHER_STORED(TerminalSize, rows, columns);
TETHER_STORED(TaskSpec, name, command, replicas, env, cwd, timeout, grace, stop_signal, terminal,
              open_stdin, surroundings, request_id);
TETHER_STORED(GroupSpec, name, surroundings, keep_going, timeout, max_parallel, log_dir, request_id,
              hold_output);
TETHER_STORED(Cause, kind, task, exit_code, signal, message, evidence);
TETHER_STORED(Exit, code, signal, at, wall);
TETHER_STORED(Usage, cpu_time, peak_rss, stragglers, output_bytes, dropped_bytes, disk_bytes);
TETHER_STORED(Task, state, attempt, pid, started_at, deadline, told_at, kill_at, exit, failure,
              gone, usage);
TETHER_STORED(Chore, attempt, deadline, overdue);
TETHER_STORED(Resource, id, name, kind, path, is_scratch, state, error, chore);
TETHER_STORED(TaskCounts, pending, running, succeeded, failed, interrupted, skipped);
TETHER_STORED(TaskRef, group, task);
TETHER_STORED(Haste, grace, kill_by);
TETHER_STORED(GroupRun, id, name, command, parent, owner, state, attempt, created_at, started_at,
              ended_at, counts, stragglers, dropped_bytes, disk_bytes, ports, paused_for,
              paused_since, deadline, cause, decided_at, first_failure, first_failure_at, haste,
              outcome, report);
TETHER_STORED(Counters, group, resource);

template <typename T, template <typename...> typename Template>
constexpr bool kIsA = false;
template <template <typename...> typename Template, typename... Arguments>
constexpr bool kIsA<Template<Arguments...>, Template> = true;

template <typename T>
constexpr bool kIsScalar =
    std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::string>;

// Null for an empty optional, which is then left out.
template <typename T>
json pack(const T& value) {
  if constexpr (kIsScalar<T>) {
    return value;
  } else if constexpr (kIsA<T, std::chrono::duration>) {
    return value.count();
  } else if constexpr (kIsA<T, std::chrono::time_point>) {
    return value.time_since_epoch().count();
  } else if constexpr (kIsA<T, std::optional>) {
    return value ? pack(*value) : json{};
  } else if constexpr (kIsA<T, std::vector>) {
    json list = json::array();
    for (const auto& item : value) list.push_back(pack(item));
    return list;
  } else {
    json map = json::object();
    Fields<T>::each(value, [&](const char* name, const auto& field) {
      if (json packed = pack(field); !packed.is_null()) map.emplace(name, std::move(packed));
    });
    return map;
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
  json::to_msgpack(pack(row), bytes);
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
TETHER_ROW(Counters);

}  // namespace tether::store
