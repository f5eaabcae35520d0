// The input of a batch.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "client/files/source.h"

namespace tether::files {

inline constexpr std::size_t kMostItems = 1'000'000;
// An item must fit into its variable.
inline constexpr std::size_t kLongestItem =
    kLongestArgument - std::string_view{"TETHER_ITEM="}.size();
inline constexpr std::size_t kLargestItemFile = 60 << 20;

enum class Separator { newline, nul };

// The items that are not empty, in order. `path` is for errors. Both throw FileError.
std::vector<std::string> parse_items(const std::string& path, std::string_view bytes,
                                     Separator separator);
// "-" is stdin.
std::vector<std::string> read_items(const std::string& path, Separator separator);

}  // namespace tether::files
