// Descriptors, and the plain file operations on them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tether::common {

// Owns a file descriptor. A negative one is empty.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  // Leaves errno alone, so that a failure can be reported after its descriptors have closed.
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

// The C library's words for an errno value.
std::string error_text(int error);

// Throws std::system_error for errno. `what` says what failed, on what.
[[noreturn]] void throw_errno(const std::string& what);

// Writes all of `data` to a blocking descriptor. Returns false, with errno set, if it cannot.
bool write_all(int fd, std::string_view data);

// The first `limit` bytes of a file; nothing, with errno set, if it cannot be read.
std::optional<std::string> read_file(const std::string& path, std::size_t limit = 1 << 20);

// Like `mkdir -p`, giving `mode` to the folders that it makes. False, with errno set, on failure.
bool make_folders(const std::string& path, unsigned mode);

// The folder that holds the running program.
std::string program_folder();

}  // namespace tether::common
