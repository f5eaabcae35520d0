// The names of signals.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tether::common {

inline constexpr int kHighestSignal = 64;

// "SIGTERM" for 15, "SIGRTMIN+2" for 36.
std::string signal_name(int signal);

// Reads "SIGTERM", "term" or "15".
std::optional<int> parse_signal(std::string_view text);

}  // namespace tether::common
