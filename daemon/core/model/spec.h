// What was asked for. Once it is accepted, only a revision changes it. proto/tether/v1/spec.proto
// says what each field means.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/model/types.h"

namespace tether::core {

inline constexpr int kSigKill = 9;
inline constexpr int kSigTerm = 15;
inline constexpr Duration kDefaultGrace = std::chrono::seconds{10};

struct ResourceLimit {
  std::uint32_t resource = 0;
  std::uint64_t soft = 0;
  std::uint64_t hard = 0;

  bool operator==(const ResourceLimit&) const = default;
};

struct Surroundings {
  std::vector<std::string> environment;
  std::string cwd = "/";
  std::uint32_t umask = 022;
  std::vector<ResourceLimit> limits;
  std::optional<int> nice;
  std::vector<std::uint32_t> cpu_affinity;
  std::vector<std::string> declared;
  std::vector<std::string> templates;

  bool operator==(const Surroundings&) const = default;
};

// Whose a group is. Account 0 is the daemon's own user, whatever uid that has; any other is a uid,
// and all that is run for it is run with these ids.
struct Account {
  std::uint32_t id = 0;
  std::string name;
  std::uint32_t gid = 0;
  std::vector<std::uint32_t> groups;

  bool is_daemons_own() const { return id == 0; }
};

struct TerminalSize {
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;

  bool operator==(const TerminalSize&) const = default;
};

enum class TaskKind : std::uint8_t { job = 1, service = 2, setup = 3 };
enum class RestartPolicy : std::uint8_t { never = 1, on_failure = 2, always = 3 };
enum class WhenStuck : std::uint8_t { warn = 1, stop = 2, off = 3 };
enum class ResourceKind : std::uint8_t { path = 1, shm = 2, command = 3, callback = 4 };

struct Readiness {
  bool notify = false;
  std::string port;
  std::string http;
  std::string log;
  std::vector<std::string> command;

  bool needs_probe() const { return !port.empty() || !log.empty() || !command.empty(); }
  bool operator==(const Readiness&) const = default;
};

struct Liveness {
  std::string port;
  std::string http;
  std::vector<std::string> command;
  Duration every = std::chrono::seconds{10};
  std::uint32_t failures = 3;

  bool operator==(const Liveness&) const = default;
};

// What a cgroup holds a task to. 0: no limit.
struct Quota {
  std::uint64_t memory = 0;
  double cpus = 0;
  std::uint32_t processes = 0;

  bool operator==(const Quota&) const = default;
};

struct ResourceSpec {
  std::string name;
  ResourceKind kind = ResourceKind::path;
  std::string path;  // Or the name of the shared memory.
  std::vector<std::string> command;
  std::optional<Duration> timeout;

  bool operator==(const ResourceSpec&) const = default;
  // Whether the two clean up the same thing, whatever their names.
  bool does_as(const ResourceSpec& other) const {
    return kind == other.kind && path == other.path && command == other.command &&
           timeout == other.timeout;
  }
};

enum class Presence : std::uint8_t { present = 1, scaled_to_zero = 2, removed = 3 };

// What a TaskSpec has become in its group.
struct SpecInGroup {
  // The indexes of its tasks, by replica. There are more than it wants if it was scaled down.
  std::vector<TaskRange> places;
  Presence presence = Presence::present;
  std::uint32_t revision = 0;  // The latest one that has given it tasks to start.

  bool operator==(const SpecInGroup&) const = default;
  // Gives it more tasks. False if they have lengthened its last range.
  bool add_place(TaskRange added) {
    if (places.back().end == added.begin) {
      places.back().end = added.end;
      return false;
    }
    places.push_back(added);
    return true;
  }
};

struct TaskSpec {
  std::string name;
  std::vector<std::string> command;
  std::uint32_t replicas = 0;
  std::vector<std::string> env;
  std::string cwd;
  std::optional<Duration> timeout;
  Duration grace = kDefaultGrace;
  int stop_signal = kSigTerm;
  std::optional<TerminalSize> terminal;
  bool open_stdin = false;
  std::uint32_t stdin_replica = 0;
  std::optional<Surroundings> surroundings;
  std::string request_id;  // Of the request that added it, if it was added later.
  TaskKind kind = TaskKind::job;
  std::vector<std::string> after;
  Readiness ready;
  Duration ready_timeout = std::chrono::seconds{60};
  std::optional<Duration> heartbeat;
  RestartPolicy restart = RestartPolicy::never;
  std::optional<std::uint32_t> max_restarts;
  Duration restart_delay = std::chrono::milliseconds{100};
  Duration healthy_after = std::chrono::seconds{60};
  bool stop_main_only = false;
  bool stop_all_at_once = false;
  std::vector<std::uint32_t> again_on;
  std::uint32_t gpus = 0;
  std::vector<std::string> items;
  bool has_columns = false;
  double timeout_percent = 0;
  Quota quota;
  std::string numa_binding;
  std::vector<std::string> watch;
  std::optional<Liveness> live;
  // It was added to a group that runs until it is stopped. Its end, good or bad, is not the
  // group's.
  bool is_extra = false;
  // Set when it is accepted: its tasks have so many shares of `gpus` devices each, which begin at
  // this place in GroupRun::gpus.
  std::uint32_t gpu_shares = 0;
  std::uint32_t first_gpu = 0;
  std::vector<std::string> templates;
  SpecInGroup in_group;
  // For a batch that repeats some items of another: the numbers that they had there, rising.
  std::vector<std::uint32_t> item_numbers;

  // `apply` restarts a task whose spec differs, so a new field counts without more ado.
  bool operator==(const TaskSpec&) const = default;
  bool is_removed() const { return in_group.presence == Presence::removed; }
  // How many of its tasks are to run.
  std::uint32_t wanted() const { return in_group.presence == Presence::present ? count() : 0; }
  bool is_service() const { return kind == TaskKind::service; }
  bool is_batch() const { return !items.empty(); }
  bool is_watched() const { return !watch.empty(); }
  bool is_numbered() const { return replicas > 0 || is_batch(); }
  std::uint32_t count() const {
    return is_batch() ? static_cast<std::uint32_t>(items.size()) : std::max(replicas, 1U);
  }
  // The N in the name NAME.N of its task at that place. Past `item_numbers`, the count goes on.
  std::uint32_t number_at(std::uint32_t place) const {
    if (item_numbers.empty()) return place;
    const auto last = static_cast<std::uint32_t>(item_numbers.size() - 1);
    return place <= last ? item_numbers[place] : item_numbers[last] + (place - last);
  }
  // The reverse. If no task has that number, the place is that of one with another, or of none.
  std::uint64_t place_of(std::uint64_t task_number) const {
    if (item_numbers.empty()) return task_number;
    if (task_number > item_numbers.back())
      return task_number - item_numbers.back() + item_numbers.size() - 1;
    return std::ranges::lower_bound(item_numbers, task_number) - item_numbers.begin();
  }
};

struct Rendezvous {
  std::vector<std::string> endpoints;  // HOST:PORT.
  std::string job;
  std::uint32_t nodes = 0;
  std::optional<std::uint32_t> node_rank;
  Duration timeout = std::chrono::minutes{10};
  Duration lease = std::chrono::seconds{30};
  std::string host;
  std::string address;
  bool uses_tls = false;
  std::string authority;
  std::string certificate;
  std::string key;
  std::string job_key;
  std::optional<bool> hosts_etcd;
  std::string user;
  std::string password;
  std::uint32_t min_nodes = 0;  // 0: as many as `nodes`.

  std::uint32_t fewest_nodes() const { return min_nodes > 0 ? min_nodes : nodes; }
  bool is_private() const { return !job_key.empty(); }
  // The HOST of the first endpoint.
  std::string etcd_host() const {
    const std::string name = endpoints[0].substr(0, endpoints[0].rfind(':'));
    return name.starts_with('[') ? name.substr(1, name.size() - 2) : name;
  }
};

struct SourceFile {
  std::string path;
  std::string digest;
  bool is_env_file = false;
};

enum class ChangeAction : std::uint8_t { start = 1, restart = 2, stop = 3, scale = 4, update = 5 };

// One line of a plan.
struct PlannedChange {
  std::string task;
  ChangeAction action = ChangeAction::start;
  std::string reason;
};

// Kept for a client that asks again because it has not heard the answer.
struct LastApply {
  std::string request_id;
  std::vector<PlannedChange> plan;
};

// A group that another was submitted to come after.
struct Predecessor {
  GroupId id{};
  std::string name;
};

// All of a submission but its tasks.
struct GroupSpec {
  std::string name;
  Surroundings surroundings;
  bool keep_going = false;
  std::optional<Duration> timeout;
  std::uint32_t max_parallel = 0;
  std::string log_dir;
  std::string request_id;
  bool hold_output = false;
  bool join_streams = false;  // Each task has one pipe for stdout and stderr.
  bool keep_output = false;   // Its owner reads a task's output only when that has ended.
  std::optional<Duration> stall;
  bool warn_on_stall = false;
  Duration settle = std::chrono::seconds{5};
  std::uint32_t max_restarts = 0;
  std::uint32_t max_same_failures = 0;
  std::string queue;
  int priority = 0;
  std::vector<std::string> free_ports;
  std::vector<ResourceSpec> cleanups;
  Account account;
  std::optional<Rendezvous> rendezvous;
  WhenStuck when_stuck = WhenStuck::warn;
  Duration stall_floor = std::chrono::minutes{5};
  std::string stall_match;
  std::vector<SourceFile> files;
  std::uint64_t min_free_memory = 0;
  std::optional<LastApply> last_apply;
  std::vector<Predecessor> after;  // Only for a later resubmission. Placement has what is awaited.
};

}  // namespace tether::core
