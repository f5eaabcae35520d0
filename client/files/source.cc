#include "client/files/source.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>

#include "common/text.h"
#include "common/units.h"

namespace tether::files {

std::string input_name(const std::string& path) {
  return path == "-" ? "stdin" : common::in_quotes(path);
}

common::Fd open_input(const std::string& path) {
  const std::string name = input_name(path);
  common::Fd file{path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                              : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY)};
  if (!file) fail_to_read(name);
  return file;
}

void fail_to_read(const std::string& name) {
  const int error = errno;
  throw FileError(fmt::format("cannot read {}: {}", name, common::error_text(error)));
}

void check_size(const std::string& name, std::size_t size, std::size_t limit) {
  if (size > limit)
    throw FileError(name + " is larger than the limit of " + common::format_size(limit));
}

std::string read_bytes(const std::string& path, std::size_t limit) {
  const std::string name = input_name(path);
  const common::Fd file = open_input(path);
  std::string bytes;
  for (std::array<char, 64 << 10> buffer;;) {
    const ssize_t got = ::read(file.get(), buffer.data(), buffer.size());
    if (got == 0) return bytes;
    if (got > 0) {
      bytes.append(buffer.data(), static_cast<std::size_t>(got));
    } else if (errno == EAGAIN) {
      pollfd readable{.fd = file.get(), .events = POLLIN};
      ::poll(&readable, 1, -1);
    } else if (errno != EINTR) {
      fail_to_read(name);
    }
    check_size(name, bytes.size(), limit);
  }
}

std::string_view without_bom(const std::string& path, std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    throw FileError(path + ":1: the file is in UTF-16; save it as UTF-8");
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  return bytes;
}

std::string too_long(std::string_view what, std::size_t size, std::size_t limit) {
  return fmt::format("{} may have at most {} bytes, not {}", what, fmt::group_digits(limit),
                     fmt::group_digits(size));
}

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlanks)));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string_view take_line(std::string_view& text, char newline) {
  const std::string_view line = text.substr(0, text.find(newline));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

Source::Source(std::string path, std::string_view bytes) : path_(std::move(path)) {
  bytes = without_bom(path_, bytes);
  const bool has_newlines = bytes.find('\n') != std::string_view::npos;
  const char newline = has_newlines ? '\n' : '\r';
  for (std::size_t number = 1; !bytes.empty(); ++number) {
    std::string_view line = take_line(bytes, newline);
    if (line.find('\0') != std::string_view::npos) {
      fail(number, "there is a NUL byte; save the file as UTF-8 text");
    }
    text_ += line.substr(0, line.find_last_not_of('\r') + 1);
    text_ += '\n';
  }
}

// FNV-1a. Unlike std::hash, it is the same in every build.
std::string Source::digest() const {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text_) hash = (hash ^ byte) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

std::string Source::at(std::size_t line, const std::string& message) const {
  return fmt::format("{}:{}: {}", path_, line, message);
}

void Source::fail(std::size_t line, const std::string& message) const {
  throw FileError(at(line, message));
}

}  // namespace tether::files
