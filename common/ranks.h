// How text names a rank that a launcher, such as torchrun or mpirun, has started inside a task.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/parse_number.h"

namespace tether::common {

inline constexpr std::string_view kRankMark = ":rank.";

// "main:rank.1", or just "main" if there is no rank.
inline std::string rank_label(std::string_view task, std::optional<std::uint32_t> rank) {
  return std::string{task} + (rank ? std::string{kRankMark} + std::to_string(*rank) : "");
}

// The same, except for a replica, whose name has its rank already: "rank.1".
inline std::string culprit_label(std::string_view task, std::optional<std::uint32_t> rank) {
  const bool is_named = task.empty() || (rank && task.ends_with("." + std::to_string(*rank)));
  return rank_label(task, is_named ? std::nullopt : rank);
}

struct TaskAndRank {
  std::string task;
  std::optional<std::uint32_t> rank;
};

// The reverse of rank_label().
inline TaskAndRank split_rank_label(std::string_view label) {
  const std::size_t mark = label.rfind(kRankMark);
  const auto rank = mark == std::string_view::npos
                        ? std::nullopt
                        : parse_number<std::uint32_t>(label.substr(mark + kRankMark.size()));
  return {std::string{rank ? label.substr(0, mark) : label}, rank};
}

}  // namespace tether::common
