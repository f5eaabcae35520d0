#include "client/cli/arguments.h"

#include <charconv>

#include "common/signals.h"
#include "common/text.h"
#include "common/units.h"

namespace tether::cli {

using common::in_quotes;

std::vector<std::string> Arguments::all(const std::string& option) const {
  return has(option) ? options.at(option) : std::vector<std::string>{};
}

std::optional<std::string> Arguments::text(const std::string& option) const {
  if (!has(option)) return std::nullopt;
  const std::string& value = options.at(option).back();
  if (value.empty()) throw UsageError("--" + option + " cannot be empty");
  return value;
}

std::optional<Duration> Arguments::duration(const std::string& option) const {
  const std::optional<std::string> value = text(option);
  if (!value) return std::nullopt;
  if (const auto parsed = common::parse_duration(*value)) return parsed;
  throw UsageError("--" + option + ": " + in_quotes(*value) +
                   " is not a duration of up to ten years; write 500ms, 30s, 1.5m, 1h30m or 2d");
}

std::optional<std::uint64_t> Arguments::number(const std::string& option, std::uint64_t lowest,
                                               std::uint64_t highest) const {
  const std::optional<std::string> value = text(option);
  if (!value) return std::nullopt;
  std::uint64_t parsed = 0;
  const char* last = value->data() + value->size();
  const auto [end, error] = std::from_chars(value->data(), last, parsed);
  if (error == std::errc{} && end == last && parsed >= lowest && parsed <= highest) return parsed;
  throw UsageError("--" + option + ": " + in_quotes(*value) + " is not a whole number from " +
                   std::to_string(lowest) + " to " + std::to_string(highest));
}

std::optional<int> Arguments::signal(const std::string& option) const {
  const std::optional<std::string> value = text(option);
  return value ? std::optional{signal_from(*value)} : std::nullopt;
}

int signal_from(const std::string& text) {
  if (const std::optional<int> signal = common::parse_signal(text)) return *signal;
  throw UsageError(in_quotes(text) + " is not a signal; write a name such as TERM or SIGUSR1, or " +
                   "a number from 1 to " + std::to_string(common::kHighestSignal));
}

}  // namespace tether::cli
