// Reads what NCCL, gloo, Horovod and JAX print about collective operations that did not complete.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/diagnosis/lines.h"

namespace tether::diagnosis {

struct Counters {
  std::vector<Collective> collectives;
  // From PyTorch's flight recorder: where the program called the operation that timed out, and the
  // file to which its record was written.
  std::string place;
  std::string dump;
};

// `lines` are one rank's.
Counters read_counters(const Lines& lines);

// The rank that such a line names as its writer. Before version 2.2, PyTorch put none before it.
std::optional<Rank> rank_named_in(std::string_view line);

}  // namespace tether::diagnosis
