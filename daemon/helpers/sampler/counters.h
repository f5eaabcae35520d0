// The kernel's counters of what a rank has done, and what has moved between two readings.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/stuck/sample.h"
#include "daemon/helpers/sampler/channels.h"

namespace tether::sampler {

// Since the thread began.
core::Effort effort_of(pid_t pid, pid_t thread);
core::Effort operator-(const core::Effort& now, const core::Effort& before);

// Threads that can run, for each CPU.
double crowding();

// The counters of all of a rank's processes, threads, files and sockets.
class Totals {
 public:
  // `leader` is the process whose main thread leads the rank.
  Totals(const stacks::Part& rank, pid_t leader, Channels& channels);

  // `awaited` are the files that the leading thread waits for.
  core::Movement since(const Totals& before, const std::vector<std::string>& awaited) const;
  // Keeps the most memory that the rank has had.
  void follow(const Totals& before) { most_memory_ = std::max(most_memory_, before.most_memory_); }

  struct Worker {
    os::ProcessId process;
    pid_t thread = 0;
    core::Effort effort;
  };
  // The thread that has run the most since then, other than the leading one.
  std::optional<Worker> busiest_since(const Totals& before) const;

 private:
  struct File {
    pid_t pid = 0;
    int fd = 0;
    std::uint64_t offset = 0;
    bool is_written = false;
  };

  void add_threads(const os::Process& process, pid_t leader);
  void add_files(pid_t pid, Channels& channels);
  void add_file_movement(const Totals& before, core::Movement& moved) const;
  void add_socket_movement(const Totals& before, const std::vector<std::string>& awaited,
                           core::Movement& moved) const;

  std::map<os::ProcessId, core::Duration> cpu_;
  core::Duration cpu_with_children_{};
  std::map<pid_t, Worker> workers_;
  std::map<std::string, File> files_;  // By path. Logs are left out.
  Sockets sockets_;
  std::uint64_t written_by_others_ = 0;
  std::uint64_t writes_by_others_ = 0;
  std::uint64_t most_memory_ = 0;
  std::uint64_t disk_bytes_ = 0;
};

}  // namespace tether::sampler
