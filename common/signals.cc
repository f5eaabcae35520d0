#include "common/signals.h"

#include <fmt/format.h>
#include <cctype>
#include <csignal>
#include <cstring>

namespace tether::common {

std::string signal_name(int signal) {
  if (const char* name = ::sigabbrev_np(signal)) return std::string{"SIG"} + name;
  if (signal == SIGRTMIN) return "SIGRTMIN";
  if (signal > SIGRTMIN) return fmt::format("SIGRTMIN+{}", signal - SIGRTMIN);
  return fmt::format("SIG{}", signal);
}

std::optional<int> parse_signal(std::string_view text) {
  std::string name;
  for (const char c : text) name += static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  if (!name.starts_with("SIG")) name.insert(0, "SIG");
  if (name == "SIGIO") return SIGIO;  // The C library knows it as SIGPOLL.
  for (int signal = 1; signal <= kHighestSignal; ++signal) {
    if (name == signal_name(signal) || text == std::to_string(signal)) return signal;
  }
  return std::nullopt;
}

}  // namespace tether::common
