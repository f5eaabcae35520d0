// Reads what launchers, schedulers and log collectors put before each line of a program's output.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "common/diagnosis/symptom.h"

namespace tether::diagnosis {

inline constexpr Rank kMostRanks = 1 << 17;

struct Prefix {
  // The number of a process that srun, mpirun or tether has started. That process may be a rank, or
  // a launcher of ranks.
  std::optional<Rank> label;
  bool is_label_sure = false;  // No program would begin its own lines so, as it might with "3: ".
  std::optional<Rank> local_rank;  // From torchrun's --tee.
  std::optional<Rank> rank;        // From PyTorch, and so the rank in the whole job.
  std::optional<bool> is_stderr;   // Only mpirun says. It tags each write, and not each line.
  std::int64_t stamp = 0;          // Greater for a later timestamp, and 0 if there is none.
};

// Takes all prefixes off `line`, in whatever order they come. The indentation after them stays.
Prefix take_prefix(std::string_view& line);

// Takes off only PyTorch's "[rank0]: ".
std::optional<Rank> take_rank(std::string_view& line);

// Where another rank's output begins in the middle of `text`, or the size of `text`.
std::size_t next_rank_in(std::string_view text);

}  // namespace tether::diagnosis
