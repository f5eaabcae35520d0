#include "client/cli/args/arguments.h"

#include <charconv>
#include <cmath>

#include "common/signals.h"
#include "common/text.h"
#include "common/units.h"

namespace tether::cli {
namespace {

template <typename Number>
std::optional<Number> parse(const std::string& text) {
  Number number{};
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  return error == std::errc{} && end == last ? std::optional{number} : std::nullopt;
}

}  // namespace

using common::in_quotes;

std::string Arguments::label(const std::string& option) const {
  const auto letter = letters.find(option);
  return (letter != letters.end() ? std::string{'-', letter->second, '/'} : "") + "--" + option;
}

std::vector<std::string> Arguments::all(const std::string& option) const {
  return has(option) ? options.at(option) : std::vector<std::string>{};
}

std::optional<std::string> Arguments::text(const std::string& option) const {
  if (!has(option)) return std::nullopt;
  const std::string& value = options.at(option).back();
  if (value.empty()) throw UsageError(label(option) + " cannot be empty");
  return value;
}

std::optional<Duration> Arguments::duration(const std::string& option) const {
  const std::optional<std::string> value = text(option);
  if (!value) return std::nullopt;
  if (const auto parsed = common::parse_duration(*value)) return parsed;
  throw UsageError(label(option) + ": " + in_quotes(*value) +
                   " is not a duration of up to ten years; write 500ms, 30s, 1.5m, 1h30m or 2d");
}

std::optional<std::uint64_t> Arguments::number(const std::string& option, std::uint64_t lowest,
                                               std::uint64_t highest) const {
  const std::optional<std::string> value = text(option);
  if (!value) return std::nullopt;
  const auto parsed = parse<std::uint64_t>(*value);
  if (parsed && *parsed >= lowest && *parsed <= highest) return parsed;
  throw UsageError(label(option) + ": " + in_quotes(*value) + " is not a whole number from " +
                   std::to_string(lowest) + " to " + std::to_string(highest));
}

std::optional<int> Arguments::integer(const std::string& option) const {
  const std::optional<std::string> value = text(option);
  if (!value) return std::nullopt;
  if (const auto parsed = parse<int>(*value)) return parsed;
  throw UsageError(label(option) + ": " + in_quotes(*value) + " is not a whole number from " +
                   std::to_string(INT32_MIN) + " to " + std::to_string(INT32_MAX));
}

std::optional<double> Arguments::positive_number(const std::string& option) const {
  const std::optional<std::string> value = text(option);
  if (!value) return std::nullopt;
  const auto parsed = parse<double>(*value);
  if (parsed && std::isfinite(*parsed) && *parsed > 0) return parsed;
  throw UsageError(label(option) + ": " + in_quotes(*value) +
                   " is not a number above 0, such as 2 or 0.5");
}

std::optional<std::uint64_t> Arguments::size(const std::string& option) const {
  const std::optional<std::string> value = text(option);
  if (!value) return std::nullopt;
  if (const auto parsed = common::parse_size(*value); parsed && *parsed > 0) return parsed;
  throw UsageError(label(option) + ": " + in_quotes(*value) +
                   " is not a size above 0; write 512M, 1.5G or 2GiB");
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
