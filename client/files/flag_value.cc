#include "client/files/flag_value.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "client/files/source.h"
#include "common/signals.h"
#include "common/text.h"
#include "common/units.h"

namespace tether::files {

int signal_from(const std::string& text) {
  if (const std::optional<int> signal = common::parse_signal(text)) return *signal;
  throw UsageError(fmt::format(
      "{} is not a signal; write a name such as TERM or SIGUSR1, or a number from 1 to {}",
      common::in_quotes(text), common::kHighestSignal));
}

void FlagValue::fail(const std::string& problem) const {
  throw UsageError(fmt::format("{}: {} {}", label_, common::in_quotes(string()), problem));
}

const std::string& FlagValue::string() const {
  if (values_.back().empty()) throw UsageError(label_ + " cannot be empty");
  return values_.back();
}

std::int64_t FlagValue::integer(std::int64_t lowest, std::int64_t highest) const {
  const auto parsed = parse_number<std::int64_t>(string());
  if (parsed && *parsed >= lowest && *parsed <= highest) return *parsed;
  fail(fmt::format("is not a whole number from {} to {}", lowest, highest));
}

unsigned FlagValue::count(unsigned lowest) const {
  return static_cast<unsigned>(integer(lowest, UINT32_MAX));
}

double FlagValue::positive_number() const {
  const auto parsed = parse_number<double>(string());
  if (parsed && std::isfinite(*parsed) && *parsed > 0) return *parsed;
  fail("is not a number above 0, such as 2 or 0.5");
}

Duration FlagValue::duration() const {
  if (const auto parsed = common::parse_duration(string())) return *parsed;
  fail("is not a duration of up to ten years; write 500ms, 30s, 1.5m, 1h30m or 2d");
}

std::uint64_t FlagValue::size() const {
  if (const auto parsed = common::parse_size(string()); parsed && *parsed > 0) return *parsed;
  fail("is not a size above 0; write 512M, 1.5G or 2GiB");
}

std::size_t FlagValue::choice(const std::vector<std::string>& words) const {
  const auto found = std::ranges::find(words, string());
  if (found == words.end()) fail(fmt::format(R"(is neither "{}")", fmt::join(words, R"(" nor ")")));
  return found - words.begin();
}

std::vector<FlagValue> FlagValue::elements() const {
  std::vector<FlagValue> each;
  each.reserve(values_.size());
  for (const std::string& value : values_) each.emplace_back(label_, std::vector{value});
  return each;
}

}  // namespace tether::files
