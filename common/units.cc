#include "common/units.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

namespace tether::common {
namespace {

struct DurationUnit {
  std::string_view name;
  std::int64_t nanoseconds;
};

// Largest first.
constexpr std::array<DurationUnit, 5> kDurationUnits{{{"d", 86'400'000'000'000},
                                                      {"h", 3'600'000'000'000},
                                                      {"m", 60'000'000'000},
                                                      {"s", 1'000'000'000},
                                                      {"ms", 1'000'000}}};
constexpr std::string_view kDigits = "0123456789.";

std::string_view take(std::string_view& text, std::size_t size) {
  const std::string_view head = text.substr(0, size);
  text.remove_prefix(head.size());
  return head;
}

std::optional<double> take_number(std::string_view& text) {
  const std::string_view digits = take(text, text.find_first_not_of(kDigits));
  double number = 0;
  const auto [end, error] =
      std::from_chars(digits.begin(), digits.end(), number, std::chars_format::fixed);
  if (error != std::errc{} || end != digits.end()) return std::nullopt;
  return number;
}

std::string with_tenths(std::int64_t tenths) {
  return tenths % 10 == 0 ? std::to_string(tenths / 10)
                          : fmt::format("{}.{}", tenths / 10, tenths % 10);
}

}  // namespace

std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text) {
  double total = 0;
  const auto* allowed = kDurationUnits.begin();
  do {
    const std::optional<double> number = take_number(text);
    if (!number) return std::nullopt;
    std::string_view name = take(text, text.find_first_of(kDigits));
    if (name.empty() && allowed == kDurationUnits.begin()) name = "s";
    const auto* unit = std::find_if(allowed, kDurationUnits.end(),
                                    [&](const DurationUnit& u) { return u.name == name; });
    if (unit == kDurationUnits.end()) return std::nullopt;
    total += *number * static_cast<double>(unit->nanoseconds);
    allowed = unit + 1;
  } while (!text.empty());
  if (total > static_cast<double>(kLongestDuration.count())) return std::nullopt;
  return std::chrono::nanoseconds{std::llround(total)};
}

std::string format_duration(std::chrono::nanoseconds duration) {
  const std::int64_t ms =
      std::max<std::int64_t>(0, std::chrono::round<std::chrono::milliseconds>(duration).count());
  if (ms == 0) return "0s";
  if (ms < 1000) return fmt::format("{}ms", ms);
  if (ms < 59'950) return with_tenths((ms + 50) / 100) + "s";
  const std::int64_t rounded = (ms + 500) / 1000 * 1'000'000'000;
  const auto* unit = std::find_if(kDurationUnits.begin(), kDurationUnits.end(),
                                  [&](const DurationUnit& u) { return rounded >= u.nanoseconds; });
  std::string text = fmt::format("{}{}", rounded / unit->nanoseconds, unit->name);
  if (const std::int64_t rest = rounded % unit->nanoseconds / unit[1].nanoseconds; rest != 0) {
    text += fmt::format("{}{}", rest, unit[1].name);
  }
  return text;
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  std::optional<double> number = take_number(text);
  if (!number) return std::nullopt;
  if (text.starts_with(' ')) text.remove_prefix(1);
  std::string unit;
  for (const char c : text) unit += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (!unit.empty() && unit != "b") {
    const std::size_t power = std::string_view{"kmgt"}.find(unit[0]);
    const std::string rest = unit.substr(1);
    if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "ib")) {
      return std::nullopt;
    }
    number = std::ldexp(*number, 10 * static_cast<int>(power + 1));
  }
  if (*number >= 0x1p62) return std::nullopt;
  return static_cast<std::uint64_t>(*number);
}

std::string format_size(std::uint64_t bytes) {
  constexpr std::array<const char*, 5> kNames{" B", " KiB", " MiB", " GiB", " TiB"};
  auto size = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kNames.size(); ++unit) size /= 1024;
  return with_tenths(std::llround(size * 10)) + kNames[unit];
}

}  // namespace tether::common
