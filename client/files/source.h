// The text of a file that a person wrote, and errors that point into it.
#pragma once

#include <charconv>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "common/fd.h"
#include "tether/error.h"

namespace tether::files {

inline constexpr std::size_t kLargestFile = 1 << 20;
// Linux's limit on one argument, and on one KEY=VALUE.
inline constexpr std::size_t kLongestArgument = (128 << 10) - 1;
inline constexpr std::size_t kLongestName = 128;
inline constexpr std::string_view kBlanks = " \t";

// A file cannot be read, or is wrong.
class FileError : public Error {
 public:
  explicit FileError(const std::string& message) : Error(ErrorCode::invalid_argument, message) {}
};

// What messages call the file at `path`, or for "-" stdin.
std::string input_name(const std::string& path);
// These three throw FileError: the second always, with errno as the reason.
common::Fd open_input(const std::string& path);
[[noreturn]] void fail_to_read(const std::string& name);
void check_size(const std::string& name, std::size_t size, std::size_t limit);

// All of a file, or for "-" of stdin. Throws FileError, also if it is larger than `limit`.
std::string read_bytes(const std::string& path, std::size_t limit);

// `bytes` without a byte order mark. Throws FileError if that says that they are not UTF-8.
std::string_view without_bom(const std::string& path, std::string_view bytes);

// "WHAT may have at most 131,071 bytes, not 131,072".
std::string too_long(std::string_view what, std::size_t size, std::size_t limit);

// Whether it is all digits, and not empty.
bool is_number(std::string_view text);

// Empty unless all of `text` is a number that fits the type.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional{number} : std::nullopt;
}

std::string_view trimmed(std::string_view text);

// Removes the first line from `text`, and returns it without its newline.
std::string_view take_line(std::string_view& text, char newline = '\n');

class Source {
 public:
  // Throws FileError if `bytes` are no text.
  Source(std::string path, std::string_view bytes);
  static Source read(const std::string& path) { return {path, read_bytes(path, kLargestFile)}; }

  const std::string& path() const { return path_; }
  // It has no byte order mark and no NUL, and \n ends its lines.
  std::string_view text() const { return text_; }

  // A short text that changes with text().
  std::string digest() const;

  // "FILE:LINE: message".
  std::string at(std::size_t line, const std::string& message) const;
  [[noreturn]] void fail(std::size_t line, const std::string& message) const;

 private:
  std::string path_;
  std::string text_;
};

}  // namespace tether::files
