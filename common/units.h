// Durations and sizes as people write them.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tether::common {

// It has no now(), so that code which is to be told the time cannot read a clock.
struct WallClock {
  using duration = std::chrono::nanoseconds;
};
using WallTime = std::chrono::time_point<WallClock, std::chrono::nanoseconds>;

// Ten years. Sums of a few such still fit in 64 bits of nanoseconds.
inline constexpr std::chrono::nanoseconds kLongestDuration = std::chrono::hours{24 * 3650};

// How long a profile may take. The daemon and the CLI both check it.
inline constexpr std::chrono::milliseconds kShortestProfile{100};
inline constexpr std::chrono::seconds kDefaultProfile{10};
inline constexpr std::chrono::hours kLongestProfile{1};
inline constexpr const char* kProfileLimits = "a profile takes from 100ms to 1h";

// Reads "500ms", "30s", "1.5m", "1h30m" or "2d"; a bare number is seconds. Nothing for anything
// else, or for more than kLongestDuration.
std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text);

// "250ms", "1.5s", "2m30s", "3h5m" or "2d4h": rounded for a person to read.
std::string format_duration(std::chrono::nanoseconds duration);

// Reads "512", "64K", "1.5G" or "2GiB". Units are powers of 1024, in either case.
std::optional<std::uint64_t> parse_size(std::string_view text);

// "512 B", "64 KiB" or "1.5 GiB".
std::string format_size(std::uint64_t bytes);

}  // namespace tether::common
