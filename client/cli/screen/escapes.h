// The escape sequences in what a program writes to a terminal.
#pragma once

#include <cstddef>
#include <string_view>

namespace tether::cli {

inline constexpr char kEscape = '\x1b';

// The size of the escape sequence, or else of the run of other bytes, that `text` begins with. 0 if
// `text` is empty or ends inside the sequence.
std::size_t first_piece_size(std::string_view text);

// Whether a terminal would answer the sequence, or do more than draw: set its title, fill the
// clipboard, or erase the lines that have scrolled away.
bool does_more_than_draw(std::string_view sequence);

}  // namespace tether::cli
