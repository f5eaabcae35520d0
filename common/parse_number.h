#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace tether::common {

// The decimal number that is the whole of `text`. Nothing if there is none, or it does not fit.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional{number} : std::nullopt;
}

}  // namespace tether::common
