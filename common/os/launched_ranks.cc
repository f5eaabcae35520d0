#include "common/os/launched_ranks.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "common/parse_number.h"

namespace tether::os {
namespace {

// Those that count over all nodes come first.
constexpr std::array<std::string_view, 6> kRankVariables{
    "RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID", "LOCAL_RANK"};

struct RankVariables {
  std::array<std::optional<std::uint32_t>, kRankVariables.size()> ranks;
  std::optional<std::uint32_t> local_size;
  std::optional<std::uint32_t> node;

  std::uint32_t rank() const {
    const auto* set = std::ranges::find_if(ranks, [](auto rank) { return rank.has_value(); });
    return set != ranks.end() ? **set : 0;
  }
};

RankVariables rank_variables_of(pid_t pid) {
  const std::string all =
      '\0' + common::read_file(fmt::format("/proc/{}/environ", pid)).value_or("");
  const auto number = [&](std::string_view name) -> std::optional<std::uint32_t> {
    const std::string start = '\0' + std::string{name} + '=';
    const std::size_t at = all.find(start);
    if (at == std::string::npos) return std::nullopt;
    return common::parse_number<std::uint32_t>(all.c_str() + at + start.size());
  };
  RankVariables found{.local_size = number("LOCAL_WORLD_SIZE"), .node = number("NODE_RANK")};
  std::ranges::transform(kRankVariables, found.ranks.begin(), number);
  return found;
}

bool run_one_program(pid_t a, pid_t b) {
  std::error_code ignored;
  return std::filesystem::equivalent(fmt::format("/proc/{}/exe", a), fmt::format("/proc/{}/exe", b),
                                     ignored);
}

// The first process of each rank, with the rank.
class RankStarts {
 public:
  explicit RankStarts(const std::vector<Process>& processes) {
    for (const Process& process : processes) {
      variables_[process.id.pid] = rank_variables_of(process.id.pid);
      if (variables_.contains(process.parent)) note_start(process);
    }
    for (const Process& process : processes) {
      if (!launchers.contains(process.parent)) starts.erase(process.id.pid);
    }
    for (const auto& [parent, children] : local_ranks_) add_local_ranks(parent, children);
  }

  std::map<pid_t, std::uint32_t> starts;
  // Those that have started ranks and are none themselves.
  std::set<pid_t> launchers;

 private:
  // A process starts a rank if its parent has not just passed on a rank of its own. torchrun under
  // srun thus gives RANK=0 where it had none, and its SLURM_PROCID means nothing.
  void note_start(const Process& process) {
    const RankVariables& own = variables_[process.id.pid];
    const RankVariables& inherited = variables_[process.parent];
    for (std::size_t i = 0; i + 1 < own.ranks.size(); ++i) {
      const bool is_new_launch = i == 0 && own.local_size != inherited.local_size;
      if (!own.ranks[i] || (own.ranks[i] == inherited.ranks[i] && !is_new_launch)) continue;
      starts[process.id.pid] = *own.ranks[i];
      // A program that sets RANK to its own rank, for its libraries, has launched nothing.
      if (is_new_launch || own.ranks[i] != inherited.rank()) launchers.insert(process.parent);
      return;
    }
    if (own.ranks.back() && own.ranks.back() != inherited.ranks.back()) {
      local_ranks_[process.parent].emplace(*own.ranks.back(), process.id.pid);
    }
  }

  // Lightning's first process starts the others with LOCAL_RANK alone, and is itself local rank 0.
  void add_local_ranks(pid_t parent, std::multimap<std::uint32_t, pid_t> ranks) {
    const auto [last, last_pid] = *ranks.rbegin();
    if (last == 0) return;
    if (run_one_program(parent, last_pid)) {
      ranks.erase(0);
      ranks.emplace(0, parent);
    } else {
      launchers.insert(parent);
    }
    const std::uint32_t first = variables_[last_pid].node.value_or(0) * (last + 1);
    for (const auto& [rank, pid] : ranks) starts[pid] = first + rank;
  }

  std::map<pid_t, RankVariables> variables_;
  std::map<pid_t, std::multimap<std::uint32_t, pid_t>> local_ranks_;  // By their parent.
};

bool is_in_process_group(const Process& process) {
  if (process.threads < 2) return false;
  std::error_code error;
  for (std::filesystem::directory_iterator
           thread{fmt::format("/proc/{}/task", process.id.pid), error},
       end;
       thread != end; thread.increment(error)) {
    const std::string name = common::read_file(thread->path() / "comm").value_or("");
    if (name.starts_with("pt_gloo_") || name.starts_with("pt_nccl_") || name == "gloo_tcp_loop\n")
      return true;
  }
  return false;
}

std::map<std::uint32_t, std::vector<Process>> spawned_ranks(const std::vector<Process>& processes) {
  std::vector<std::vector<Process>> trees;
  std::map<pid_t, std::size_t> tree_of;
  for (const Process& process : processes) {
    if (const auto parent = tree_of.find(process.parent); parent != tree_of.end()) {
      trees[tree_of[process.id.pid] = parent->second].push_back(process);
    } else if (is_in_process_group(process)) {
      tree_of[process.id.pid] = trees.size();
      trees.push_back({process});
    }
  }
  std::map<std::uint32_t, std::vector<Process>> ranks;
  if (trees.size() < 2) return ranks;
  std::ranges::sort(trees, {}, [](const std::vector<Process>& tree) {
    return std::pair{tree[0].id.start_ticks, tree[0].id.pid};
  });
  for (std::uint32_t rank = 0; rank < trees.size(); ++rank) ranks[rank] = std::move(trees[rank]);
  return ranks;
}

}  // namespace

std::optional<std::uint32_t> rank_in_variables(pid_t pid) {
  const RankVariables found = rank_variables_of(pid);
  const bool has_one = std::ranges::any_of(found.ranks, [](auto rank) { return rank.has_value(); });
  return has_one ? std::optional{found.rank()} : std::nullopt;
}

std::map<std::uint32_t, std::vector<Process>> launched_ranks(
    const std::vector<Process>& processes) {
  std::map<std::uint32_t, std::vector<Process>> ranks;
  if (processes.size() < 2) return ranks;
  RankStarts found{processes};
  // All that is above a launcher only launches too, though it may have been given a rank.
  for (auto process = processes.rbegin(); process != processes.rend(); ++process) {
    if (found.launchers.contains(process->id.pid)) found.launchers.insert(process->parent);
  }
  std::map<pid_t, std::uint32_t>& rank_of = found.starts;
  for (const Process& process : processes) {
    const pid_t pid = process.id.pid;
    if (found.launchers.contains(pid)) {
      rank_of.erase(pid);
    } else if (const auto parent = rank_of.find(process.parent); parent != rank_of.end()) {
      rank_of.emplace(pid, parent->second);
    }
    if (rank_of.contains(pid)) ranks[rank_of[pid]].push_back(process);
  }
  return ranks.empty() ? spawned_ranks(processes) : ranks;
}

}  // namespace tether::os
