// Telling a file from another that has taken its path.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tether::os {

// No other file has the same id for as long as this one is open, or is a bound socket.
struct FileId {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  bool operator==(const FileId&) const = default;
};

// Both return nothing, with errno set, on failure.
std::optional<FileId> file_id(const std::string& path);
std::optional<FileId> file_id(int fd);

// Whether an errno value says that a path leads to nothing.
bool means_missing(int error);

// Whether `path` now leads to nothing, or to another file. False if that cannot be told, as after
// an I/O error.
bool is_gone_from(const std::string& path, FileId file);

}  // namespace tether::os
