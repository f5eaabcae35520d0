#include "client/cli/output/console.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <string>

#include "common/fd.h"
#include "common/text.h"

namespace tether::cli {
namespace {

constexpr const char* kEraseLine = "\r\x1b[K";

std::atomic<bool> transient_shown = false;

}  // namespace

bool write_fully(int fd, std::string_view data) {
  while (!data.empty()) {
    if (const ssize_t written = ::write(fd, data.data(), data.size()); written >= 0) {
      data.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = fd, .events = POLLOUT};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

int descriptor_of(OutputStream stream) {
  return stream == OutputStream::out ? STDOUT_FILENO : STDERR_FILENO;
}

std::string_view name_of(OutputStream stream) {
  return stream == OutputStream::out ? "stdout" : "stderr";
}

bool is_one_destination() {
  struct stat out {};
  struct stat err {};
  if (::fstat(STDOUT_FILENO, &out) != 0 || ::fstat(STDERR_FILENO, &err) != 0) return false;
  // In /dev/null nothing can mix.
  if (S_ISCHR(out.st_mode) && ::isatty(STDOUT_FILENO) != 1) return false;
  return out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

void print(std::string_view data, OutputStream stream) {
  if (!write_fully(descriptor_of(stream), data)) {
    common::throw_errno("cannot write to " + std::string{name_of(stream)});
  }
}

void say(std::string_view message) {
  termios mode{};
  const bool is_raw = ::tcgetattr(STDERR_FILENO, &mode) == 0 && (mode.c_oflag & OPOST) == 0;
  const std::string start = transient_shown ? kEraseLine : "";
  write_fully(STDERR_FILENO,
              start + "tether: " + common::printable(message) + (is_raw ? "\r\n" : "\n"));
}

void show_transient(std::string_view text) {
  transient_shown = true;
  write_fully(STDERR_FILENO, kEraseLine + std::string{text});
  transient_shown = !text.empty();
}

void begin_fresh_line() { write_fully(STDERR_FILENO, transient_shown ? kEraseLine : "\n"); }

std::optional<std::size_t> stdout_width() {
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

}  // namespace tether::cli
