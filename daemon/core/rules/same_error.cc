#include "daemon/core/rules/same_error.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

namespace tether::core {
namespace {

// With letters, these make up "0x7f3a", "-1.5e-3", "10.0.0.7:80", "fe80::1" and a UUID.
constexpr std::string_view kInNumbers = "0123456789.,:+-";
constexpr std::string_view kLettersInNumbers = "abcdefxABCDEFX";
constexpr auto kSizeUnits =
    std::to_array<std::string_view>({"bytes", "kB", "KB", "MB", "GB", "KiB", "MiB", "GiB", "TiB"});

bool is_in_number(char c) { return kInNumbers.find(c) != std::string_view::npos; }

// The word's letters, unless they belong to a number.
std::string letters_of(std::string word) {
  const bool has_digit = word.find_first_of("0123456789") != std::string::npos;
  std::erase_if(word, is_in_number);
  const bool is_number =
      has_digit && word.find_first_not_of(kLettersInNumbers) == std::string::npos;
  return is_number || std::ranges::count(kSizeUnits, word) > 0 ? "" : word;
}

std::string wording_of(const std::string& message) {
  std::string wording;
  std::string word;
  for (const char c : message + ' ') {
    if (std::isalpha(static_cast<unsigned char>(c)) != 0 || is_in_number(c)) {
      word += c;
      continue;
    }
    wording += letters_of(std::exchange(word, {}));
    if (c != ' ') wording += c;  // Numbers are often padded to a width.
  }
  return wording;
}

}  // namespace

bool is_same_error(const Cause& a, const Cause& b) {
  return a.kind == b.kind && a.exit_code == b.exit_code && a.signal == b.signal &&
         wording_of(a.message) == wording_of(b.message);
}

}  // namespace tether::core
