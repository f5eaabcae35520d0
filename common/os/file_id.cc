#include "common/os/file_id.h"

#include <sys/stat.h>

#include <cerrno>

namespace tether::os {

std::optional<FileId> file_id(const std::string& path) {
  struct stat info {};
  if (::stat(path.c_str(), &info) != 0) return std::nullopt;
  return FileId{info.st_dev, info.st_ino};
}

std::optional<FileId> file_id(int fd) {
  struct stat info {};
  if (::fstat(fd, &info) != 0) return std::nullopt;
  return FileId{info.st_dev, info.st_ino};
}

bool means_missing(int error) { return error == ENOENT || error == ENOTDIR || error == ESTALE; }

bool is_gone_from(const std::string& path, FileId file) {
  const std::optional<FileId> found = file_id(path);
  return found ? *found != file : means_missing(errno);
}

}  // namespace tether::os
