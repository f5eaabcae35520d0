// Turning users' bytes into text that is safe to send and to show.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tether::common {

struct Character {
  char32_t code = 0;
  std::size_t size = 0;  // In bytes.
};

// Decodes the UTF-8 character at the start of `bytes`, which must not be empty. A byte that begins
// no valid character gives U+FFFD with size 1.
Character first_character(std::string_view bytes);

// Whether `byte` can only be the second, third or fourth byte of a UTF-8 character.
bool is_utf8_continuation(char byte);

// `bytes`, with U+FFFD for each byte that is not part of a UTF-8 character.
std::string to_utf8(std::string_view bytes);

// As to_utf8, with control characters spelled out (\n, \x1b) so that a terminal shows them.
std::string printable(std::string_view bytes);

// printable(bytes), shortened to 300 bytes, in double quotes.
std::string in_quotes(std::string_view bytes);

// At most `limit` bytes of `text`, cut between characters, and an ellipsis if any were left out.
std::string shorten(std::string_view text, std::size_t limit);

// The pieces between the separators, empty ones too. There is always at least one.
std::vector<std::string> split(std::string_view text, char separator);

// `; did you mean "NAME"?` if a candidate is one or two edits away from `word`, else nothing.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace tether::common
