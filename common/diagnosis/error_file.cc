#include "common/diagnosis/error_file.h"

#include <charconv>
#include <chrono>
#include <cstdint>
#include <nlohmann/json.hpp>

namespace tether::diagnosis {
namespace {

using nlohmann::json;

constexpr std::size_t kLargestFile = 256 << 10;

const json& field(const json& object, const char* name) {
  static const json kNothing;
  const auto found = object.find(name);
  return found == object.end() ? kNothing : *found;
}

std::string_view text_of(const json& value) {
  return value.is_string() ? std::string_view{value.get_ref<const std::string&>()} : "";
}

WallTime time_of(const json& value) {
  const std::string_view text = text_of(value);
  std::uint32_t seconds = value.is_number_unsigned() ? value.get<std::uint32_t>() : 0;
  std::from_chars(text.data(), text.data() + text.size(), seconds);
  return WallTime{std::chrono::seconds{seconds}};
}

}  // namespace

std::vector<Error> read_error_file(std::string_view content) {
  if (content.empty() || content.size() > kLargestFile) return {};
  const json file = json::parse(content, nullptr, /*allow_exceptions=*/false);
  const json& outer = field(file, "message");
  const json& extra = field(outer, "extraInfo");
  const WallTime at = time_of(field(outer.is_string() ? file : extra, "timestamp"));

  const std::vector<Line> stack = split_lines({{true, at, text_of(field(extra, "py_callstack"))}});
  std::vector<Error> errors = find_errors(pointers_to(stack)).errors;
  for (Error& error : errors) error.last_line = nullptr;
  if (!errors.empty()) return errors;

  const std::string_view message =
      trim(text_of(outer.is_string() ? outer : field(outer, "message")));
  if (message.empty()) return {};
  return {{.message = std::string{message.substr(0, message.find('\n'))},
           .details = std::string{message},
           .at = at}};
}

}  // namespace tether::diagnosis
