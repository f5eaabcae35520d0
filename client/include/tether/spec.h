// What to run. Arguments, variables and paths are any bytes but NUL; names must be UTF-8.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tether {

using Duration = std::chrono::nanoseconds;

// One limit of setrlimit(2).
struct ResourceLimit {
  static constexpr std::uint64_t kUnlimited = UINT64_MAX;

  int resource = 0;  // An RLIMIT_ constant.
  std::uint64_t soft = kUnlimited;
  std::uint64_t hard = kUnlimited;
};

// What a process inherits from whoever starts it. Limits and nice are granted as far as the
// daemon's own allow.
struct Surroundings {
  std::vector<std::string> environment{};  // KEY=VALUE entries.
  std::string cwd{};                       // An absolute path. Default: "/".
  std::optional<unsigned> umask{};         // Default: 022.
  std::vector<ResourceLimit> limits{};
  std::optional<int> nice{};
  std::vector<unsigned> cpu_affinity{};  // The CPUs that it may run on. Empty: any.
  // Names of the variables in `environment` that are part of the spec, as those of an env file are.
  // Client::apply compares only these, since the rest differ from one shell to the next.
  std::vector<std::string> declared{};
  // Names of those whose values are expanded, as in TaskSpec::templates.
  std::vector<std::string> templates{};

  // Those of the calling thread. The folder is $PWD if that leads there, so links in it are kept.
  // Throws if the folder has been removed. Like getenv(3), it must not run while another thread
  // changes the environment.
  static Surroundings current();
};

// In characters.
struct TerminalSize {
  unsigned rows = 24;
  unsigned columns = 80;
};

enum class TaskKind {
  job,      // The group ends when its jobs and setups have.
  service,  // It runs until it is stopped. To exit unasked is a failure, even with 0.
  setup,    // A job whose end does not end a group that has no other job.
};

// When a task is started again. An interrupt never leads to a restart.
enum class Restart { never, on_failure, always };

// Which of a task's processes get its stop signal at once.
enum class StopScope {
  all,
  main,       // The first process. The rest get it when that has exited.
  automatic,  // All but a data loader's workers, which get it when their trainer has exited.
};

enum class OnStall { stop, warn };

// What happens when samples of a group's processes show no progress. `stop` is `--stall auto`.
enum class WhenStuck { warn, stop, off };

// How to tell that a task is ready. All that are set must hold. With none, it is ready once it has
// started.
struct Readiness {
  bool notify = false;  // It has sent READY=1, as sd_notify(3) and `tether ready` do.
  // One of its own processes listens on this TCP port: a number, or the name of a variable.
  std::string port{};
  std::string http{};                  // With `port`: a GET of this path gets 200 to 399.
  std::string log{};                   // A line of its output matches this RE2 pattern.
  std::vector<std::string> command{};  // This exits with 0, in the task's surroundings.
};

// How to tell that a task still answers, once it is ready. The tests are those of Readiness. After
// `failures` tries in a row that fail, the task has its stacks taken and fails.
struct Liveness {
  std::string port{};
  std::string http{};
  std::vector<std::string> command{};
  // The time between tries. A try may take as long, or 2 seconds if that is more. Default: 10 s.
  std::optional<Duration> every{};
  unsigned failures = 0;  // 0: 3.

  bool operator==(const Liveness&) const = default;
};

// Something to clean up when a group ends. Exactly one of `path`, `shm` and `command` is set.
struct Cleanup {
  std::string name{};  // Unique among the group's live resources. Default: made from what it is.
  // It is removed, with all below it. A relative one starts at the caller's working folder.
  std::string path{};
  std::string shm{};                   // The name of POSIX shared memory, which is unlinked.
  std::vector<std::string> command{};  // It is run.
  std::optional<Duration> timeout{};   // For a command. Default: the daemon's limit.
};

// One command, or several copies of it.
struct TaskSpec {
  // Unique in the group, with no "/". Default: "main", or "rank" with replicas; a task that is
  // added later is named after its program.
  std::string name{};
  // The program, which is looked up in the task's PATH, and its arguments. No shell reads them.
  std::vector<std::string> command{};
  // So many copies, named NAME.0, NAME.1 and so on, with the variables that torchrun sets.
  // 0: one task, named NAME, without those variables.
  unsigned replicas = 0;
  // These win over the inherited variables and over those that tether adds.
  std::map<std::string, std::string> env{};
  // The folder to run in. A relative one starts at the folder of the surroundings.
  std::string cwd{};
  // Fail the task when it has run this long, not counting time paused.
  std::optional<Duration> timeout{};
  // The time between the request to stop and SIGKILL. Default: 10 seconds.
  std::optional<Duration> grace{};
  // The signal that asks the task to stop. 0: SIGTERM.
  int stop_signal = 0;
  // Run on a terminal of this size. All output then counts as stdout.
  std::optional<TerminalSize> terminal{};
  // Feed stdin from Target::write_input, not /dev/null. Of replicas, only `stdin_replica` is fed.
  bool open_stdin = false;
  // Default: the group's, or the caller's in Group::add.
  std::optional<Surroundings> surroundings{};
  TaskKind kind = TaskKind::job;
  // Names of other TaskSpecs. It starts when those that are services are ready and the rest have
  // succeeded, is skipped if they never will, and is stopped before them.
  std::vector<std::string> after{};
  Readiness ready{};
  // Fail the task if it is not ready, or with `heartbeat` has not beaten, this long after its
  // start. Default: 60 seconds.
  std::optional<Duration> ready_timeout{};
  // The task has stalled when it has not beaten for this long.
  std::optional<Duration> heartbeat{};
  Restart restart = Restart::never;
  std::optional<unsigned> max_restarts{};  // In a row. Default: no limit.
  // The wait before the first restart, which then doubles up to a minute. Default: 100 ms.
  std::optional<Duration> restart_delay{};
  // When a service has run this long, its restarts are counted afresh. Default: 60 seconds.
  std::optional<Duration> healthy_after{};
  StopScope stop_scope = StopScope::automatic;
  unsigned gpus = 0;  // For each copy, named in CUDA_VISIBLE_DEVICES.
  // In place of `replicas`: a task for each, named NAME.0 and so on (by default, job.0). The item
  // is in TETHER_ITEM, and replaces "{}", "{.}" and the other placeholders of docs/batches.md in
  // the command, or else is added as its last argument. With no command, each item is a command for
  // /bin/sh.
  std::vector<std::string> items{};
  // Limits on all its processes together; 0 for none. A daemon with no cgroup refuses them.
  std::uint64_t memory = 0;  // In bytes.
  double cpus = 0;
  unsigned max_processes = 0;  // Threads count too.
  // Keeps each replica on the CPUs near its GPU: "node", "socket", "exclusive" or "core-complex".
  std::string numa_binding{};
  // Exit codes, from 1 to 255, that mean "run me again". Such an exit spends no restart.
  std::vector<unsigned> again_on{};
  // Names of variables in `env` whose values are expanded at each start: ${NAME} becomes the value
  // that the task would otherwise get, such as a free port or its RANK, and $$ becomes $.
  std::vector<std::string> templates{};
  unsigned stdin_replica = 0;  // With `open_stdin`: which replica or item on this node is fed.
  // Patterns of paths, such as "src/**/*.py", which start at the folder of the surroundings. One
  // that begins with "!" leaves files out. The task is restarted when such a file changes. If it
  // fails, and `restart` does not start it again, it is pending until the next change.
  std::vector<std::string> watch{};
  std::optional<Liveness> live{};
  // Each item goes on with its columns, for "{1}" and so on, each after a NUL byte.
  bool columns = false;
  // Fail a replica or an item when it has run so many percent of the median time of those that have
  // succeeded. Above 100, or 0: never.
  double timeout_percent = 0;
};

// Makes a group one node's share of a group that spans machines. It has one job.
struct Rendezvous {
  // etcd://HOST:PORT/JOB, or etcds:// for TLS. Or HOST:PORT[/JOB], with `job_key`: the node that is
  // HOST runs a private etcd there for this job.
  std::string url{};
  unsigned nodes = 0;
  std::optional<unsigned> node_rank{};  // Default: a free one, in the order of arrival.
  std::optional<Duration> timeout{};    // For all nodes to arrive. Default: 10 minutes.
  std::optional<Duration> lease{};      // A node is lost after this long. Default: 30 seconds.
  std::string host{};                   // Its name in messages. Default: its host name.
  std::string address{};  // Where the others reach it. Default: from where it reaches etcd.
  // For etcds://. PEM text, not the names of files.
  std::string authority{};
  std::string certificate{};
  std::string key{};
  std::string job_key{};  // For a private etcd: the secret that all nodes share.
  // Whether this node runs the private etcd. Default: it does if HOST is one of its addresses.
  std::optional<bool> hosts_etcd{};
  // For an outside etcd that has users.
  std::string user{};
  std::string password{};
  // The group starts, and restarts, with as few nodes as this. Default: `nodes`.
  unsigned min_nodes = 0;
};

// A file that a spec was made from.
struct SourceFile {
  std::string path{};     // An absolute one.
  std::string digest{};   // Any text of at most 128 bytes that changes with the file's content.
  bool env_file = false;  // It is an env file, and not a group file.
};

// A set of tasks that start together and end together.
struct GroupSpec {
  // Optional. Not all digits, with no "/". Only one live group may have a given name.
  std::string name{};
  // At least one.
  std::vector<TaskSpec> tasks{};
  // Let the other tasks run on when one fails. The group still ends as failed.
  bool keep_going = false;
  // Fail the group when it has run this long, not counting time paused.
  std::optional<Duration> timeout{};
  // Run at most this many jobs and setups at once. 0: all of them.
  unsigned max_parallel = 0;
  // This folder gets a plain TASK.log for each task and, at the end, report.json. A relative one
  // starts at the caller's working folder.
  std::string log_dir{};
  // Default: Client::default_surroundings(). Nothing is ever inherited from the daemon.
  std::optional<Surroundings> surroundings{};
  // The group has stalled when no task has written or beaten for this long.
  std::optional<Duration> stall{};
  OnStall on_stall = OnStall::stop;  // For heartbeats and stall guards too.
  // How long a victim's failure may hold the stop back, so that the culprit can show itself.
  // Default: 5 seconds.
  std::optional<Duration> settle{};
  // Start all tasks again when the group fails, at most so many times.
  unsigned max_restarts = 0;
  std::string queue{};  // Wait for a slot in this queue.
  int priority = 0;     // Of the groups that wait, the highest goes first; ties go in order.
  // Ids or names. Start when these groups have succeeded, and end as interrupted if one does not.
  std::vector<std::string> after{};
  // Names of variables. Each task gets them, set to TCP ports that were free.
  std::vector<std::string> free_ports{};
  std::vector<Cleanup> cleanups{};  // Run at the end, the last one first, if the group started.
  std::optional<Rendezvous> rendezvous{};
  WhenStuck when_stuck = WhenStuck::warn;
  // WhenStuck::stop stops no group that has moved within this time. Default: 5 minutes.
  std::optional<Duration> stall_floor{};
  std::string stall_match{};  // In RE2's syntax. For `stall`, only lines that match count.
  // Neither the group nor a task is started again once it has failed with the same error, numbers
  // and addresses aside, so many times in a row. 0: no limit.
  unsigned max_same_failures = 0;
  std::vector<SourceFile> files{};    // The group files first. The daemon only keeps the list.
  std::uint64_t min_free_memory = 0;  // A task starts only while so many bytes are free.
  // Start no sooner than then, or than so long after the submission. Only one of them may be set.
  std::optional<std::chrono::system_clock::time_point> start_at{};
  std::optional<Duration> delay{};
};

}  // namespace tether
