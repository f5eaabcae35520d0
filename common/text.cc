#include "common/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <iterator>
#include <numeric>

namespace tether::common {
namespace {

namespace utf = boost::locale::utf;
using Utf8 = utf::utf_traits<char>;

constexpr char32_t kReplacement = U'\uFFFD';

bool is_control(char32_t code) { return code < 0x20 || (code >= 0x7F && code < 0xA0); }

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (c == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

Character first_character(std::string_view bytes) {
  const char* next = bytes.data();
  const utf::code_point code = Utf8::decode(next, bytes.data() + bytes.size());
  if (code == utf::illegal || code == utf::incomplete) return {kReplacement, 1};
  return {code, static_cast<std::size_t>(next - bytes.data())};
}

bool is_utf8_continuation(char byte) { return Utf8::is_trail(byte); }

std::string to_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const auto [code, size] = first_character(bytes);
    Utf8::encode(code, std::back_inserter(text));
    bytes.remove_prefix(size);
  }
  return text;
}

std::string printable(std::string_view bytes) {
  std::string shown;
  while (!bytes.empty()) {
    const auto [code, size] = first_character(bytes);
    if (code == '\n' || code == '\r' || code == '\t') {
      shown += code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    } else if (is_control(code)) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned>(code));
    } else {
      Utf8::encode(code, std::back_inserter(shown));
    }
    bytes.remove_prefix(size);
  }
  return shown;
}

std::string in_quotes(std::string_view bytes) { return '"' + printable(shorten(bytes, 300)) + '"'; }

std::string shorten(std::string_view text, std::size_t limit) {
  if (text.size() <= limit) return std::string{text};
  for (int i = 0; i < 3 && limit > 0 && is_utf8_continuation(text[limit]); ++i) --limit;
  return std::string{text.substr(0, limit)} + "…";
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  for (std::size_t at = 0; at <= text.size(); at += pieces.back().size() + 1) {
    pieces.emplace_back(text.substr(at, text.find(separator, at) - at));
  }
  return pieces;
}

std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates) {
  if (word.size() > 128) return "";
  const std::string* best = nullptr;
  std::size_t best_distance = word.size() <= 3 ? 2 : 3;
  for (const std::string& candidate : candidates) {
    if (const std::size_t distance = edit_distance(word, candidate); distance < best_distance) {
      best = &candidate;
      best_distance = distance;
    }
  }
  return best != nullptr ? "; did you mean " + in_quotes(*best) + "?" : "";
}

}  // namespace tether::common
