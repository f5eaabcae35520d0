#include "daemon/keeper/task/late_signals.h"

#include <fmt/format.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "common/os/launched_ranks.h"

namespace tether::keeper {
namespace {

using ByPid = std::map<pid_t, const os::Process*>;

std::string proc_file(pid_t pid, std::string_view name) {
  return common::read_file(fmt::format("/proc/{}/{}", pid, name)).value_or("");
}

bool has_handler(pid_t pid, int signal) {
  constexpr std::string_view kLabel = "\nSigCgt:";
  const std::string status = proc_file(pid, "status");
  const std::size_t at = status.find(kLabel);
  return at != std::string::npos &&
         (std::strtoull(&status[at + kLabel.size()], nullptr, 16) >> (signal - 1) & 1) != 0;
}

// Python leaves SIGCHLD alone, unless a library watches for the death of its workers.
bool watches_workers(pid_t pid) {
  std::error_code ignored;
  const auto program = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), ignored);
  return program.filename().string().starts_with("python") && has_handler(pid, SIGCHLD);
}

bool is_from_multiprocessing(pid_t pid) {
  return proc_file(pid, "cmdline").find("from multiprocessing.") != std::string::npos;
}

// PyTorch names its workers from 2.4 on, once they have started. Any other worker is a fork of its
// parent, or one of the programs that the module multiprocessing starts.
bool is_loader_worker(const os::Process& process) {
  if (process.name == "pt_data_worker") return true;
  return watches_workers(process.parent) &&
         (process.is_fork || process.name.starts_with("torch_shm_man") ||
          is_from_multiprocessing(process.id.pid));
}

// Those above `trainer` that may pass a signal on to its workers. A shell that merely wraps a
// trainer is not among them, or it would go on to its next command.
std::vector<os::ProcessId> relays_above(const os::Process& trainer, const ByPid& by_pid,
                                        const std::set<pid_t>& in_ranks, int signal) {
  std::vector<os::ProcessId> relays;
  for (auto above = by_pid.find(trainer.parent); above != by_pid.end();
       above = by_pid.find(above->second->parent)) {
    const os::Process& process = *above->second;
    const bool launches = in_ranks.contains(trainer.id.pid) && !in_ranks.contains(process.id.pid);
    // torch.multiprocessing.spawn has the kernel interrupt each rank when this parent dies.
    const bool spawned =
        process.id.pid == trainer.parent && is_from_multiprocessing(trainer.id.pid);
    if (spawned ||
        ((launches || process.name == "timeout") && has_handler(process.id.pid, signal))) {
      relays.push_back(process.id);
    }
  }
  return relays;
}

}  // namespace

LateSignals find_late_signals(const std::vector<os::Process>& processes, int signal) {
  LateSignals late;
  ByPid by_pid;
  std::set<pid_t> trainers;
  for (const os::Process& process : processes) {
    const auto parent = by_pid.find(process.parent);
    by_pid[process.id.pid] = &process;
    if (parent == by_pid.end()) continue;
    if (const auto worker = late.find(parent->second->id); worker != late.end()) {
      late[process.id] = worker->second;
    } else if (is_loader_worker(process)) {
      late[process.id] = {parent->second->id};
      trainers.insert(process.parent);
    }
  }
  // A trainer without a handler ends at once, and has nothing to lose.
  std::erase_if(trainers, [&](pid_t pid) { return !has_handler(pid, signal); });
  if (trainers.empty()) return late;

  std::set<pid_t> in_ranks;
  for (const auto& [rank, members] : os::launched_ranks(processes)) {
    for (const os::Process& member : members) in_ranks.insert(member.id.pid);
  }
  for (const pid_t pid : trainers) {
    const os::Process& trainer = *by_pid.at(pid);
    for (const os::ProcessId relay : relays_above(trainer, by_pid, in_ranks, signal)) {
      late[relay].push_back(trainer.id);
    }
  }
  return late;
}

}  // namespace tether::keeper
