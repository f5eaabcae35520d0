// Writing to stdout and stderr. Nothing is buffered.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "tether/logs.h"

namespace tether::cli {

// Writes all of `data`, waiting even if the descriptor is non-blocking. False, with errno set, if
// it cannot.
bool write_fully(int fd, std::string_view data);

int descriptor_of(OutputStream stream);
std::string_view name_of(OutputStream stream);

// Whether stdout and stderr are the same file, pipe, socket or terminal.
bool is_one_destination();

// Throws std::system_error if the stream cannot be written.
void print(std::string_view data, OutputStream stream = OutputStream::out);

// One line of tether's own, on stderr.
void say(std::string_view message);

// Replaces the last line of the terminal on stderr with `text`, which must fit it. say() erases
// such a line, and so does an empty `text`.
void show_transient(std::string_view text);

// Ends the line on stderr, or erases it if it is a transient one.
void begin_fresh_line();

// The width of the terminal on stdout. Empty if it is not one.
std::optional<std::size_t> stdout_width();

}  // namespace tether::cli
