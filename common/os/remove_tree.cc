#include "common/os/remove_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string_view>

#include <fmt/format.h>
#include "common/fd.h"
#include "common/text.h"

namespace tether::os {
namespace {

// The deepest nesting of folders that is removed. Each level keeps a descriptor open.
constexpr int kDeepest = 900;

// From Linux 5.8 on, STATX_ATTR_MOUNT_ROOT also shows a bind mount within one file system.
bool is_mount_point(int parent, const struct statx& entry) {
  if ((entry.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) return true;
  struct statx above {};
  return ::statx(parent, "", AT_EMPTY_PATH, STATX_TYPE, &above) == 0 &&
         (above.stx_dev_major != entry.stx_dev_major || above.stx_dev_minor != entry.stx_dev_minor);
}

class Remover {
 public:
  std::optional<std::string> first_error;

  void remove(int parent, const char* name, const std::string& path, int depth) {
    if (::unlinkat(parent, name, 0) == 0 || errno == ENOENT) return;
    if (errno != EISDIR) return fail(path, common::error_text(errno));
    if (::unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT) return;
    if (depth == kDeepest) return fail(path, "folders are nested too deeply");
    empty(parent, name, path, depth);
    if (::unlinkat(parent, name, AT_REMOVEDIR) != 0 && errno != ENOENT) {
      fail(path, common::error_text(errno));
    }
  }

  void fail(const std::string& path, const std::string& reason) {
    if (!first_error)
      first_error = fmt::format("cannot remove {}: {}", common::in_quotes(path), reason);
  }

 private:
  void empty(int parent, const char* name, const std::string& path, int depth) {
    const common::Fd folder{::openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    struct statx info {};
    if (!folder || ::statx(folder.get(), "", AT_EMPTY_PATH, STATX_MODE, &info) != 0) {
      return fail(path, common::error_text(errno));
    }
    if (is_mount_point(parent, info)) return fail(path, "it is a mount point");
    // Tools leave read-only folders behind (Go's module cache, for one).
    const std::string by_fd = fmt::format("/proc/self/fd/{}", folder.get());
    if ((info.stx_mode & S_IRWXU) != S_IRWXU) ::chmod(by_fd.c_str(), info.stx_mode | S_IRWXU);
    const std::unique_ptr<DIR, int (*)(DIR*)> dir{::opendir(by_fd.c_str()), ::closedir};
    if (!dir) return fail(path, common::error_text(errno));
    while (const dirent* entry = ::readdir(dir.get())) {
      const std::string_view child = entry->d_name;
      if (child == "." || child == "..") continue;
      remove(::dirfd(dir.get()), entry->d_name, path + "/" + entry->d_name, depth + 1);
    }
  }
};

// Walks down from the root, so that no link can slip in between a check and the use.
common::Fd open_without_links(const std::string& folder) {
  common::Fd current{::open("/", O_PATH | O_CLOEXEC)};
  for (const std::filesystem::path& part : std::filesystem::path{folder}.relative_path()) {
    if (!current || part.empty()) break;
    current.reset(::openat(current.get(), part.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (struct stat info{};
        current && ::fstat(current.get(), &info) == 0 && !S_ISDIR(info.st_mode)) {
      errno = S_ISLNK(info.st_mode) ? ELOOP : ENOTDIR;
      return {};
    }
  }
  return current;
}

bool is_or_holds(const struct stat& folder, const char* home) {
  std::error_code error;
  for (auto path = std::filesystem::canonical(home, error); !error; path = path.parent_path()) {
    struct stat info {};
    if (::stat(path.c_str(), &info) == 0 && info.st_dev == folder.st_dev &&
        info.st_ino == folder.st_ino) {
      return true;
    }
    if (!path.has_relative_path()) break;
  }
  return false;
}

}  // namespace

std::optional<std::string> remove_tree(const std::string& path, Links above) {
  Remover remover;
  const std::size_t slash = path.rfind('/');
  const std::string name = path.substr(slash + 1);
  if (!path.starts_with('/') || name.empty() || name == "." || name == "..") {
    remover.fail(path, "it is not a plain absolute path");
    return remover.first_error;
  }
  const std::string folder = path.substr(0, slash + 1);
  const common::Fd parent =
      above == Links::refuse ? open_without_links(folder)
                             : common::Fd{::open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
  if (parent) {
    remover.remove(parent.get(), name.c_str(), path, 0);
  } else if (errno == ELOOP) {
    remover.fail(path, "a folder above it is a symbolic link, which is never followed");
  } else if (errno != ENOENT && errno != ENOTDIR) {
    remover.fail(path, common::error_text(errno));
  }
  return remover.first_error;
}

std::optional<std::string> objection_to_removing(const std::string& path) {
  struct stat folder {};
  if (::lstat(path.c_str(), &folder) != 0 || !S_ISDIR(folder.st_mode)) return std::nullopt;
  const char* own = std::getenv("HOME");
  bool is_protected = is_or_holds(folder, "/") || (own != nullptr && is_or_holds(folder, own));
  // A directory service such as LDAP may refuse to list its users, so look up the caller too.
  if (const passwd* self = ::getpwuid(::getuid()))
    is_protected |= is_or_holds(folder, self->pw_dir);
  ::setpwent();
  while (const passwd* user = ::getpwent()) is_protected |= is_or_holds(folder, user->pw_dir);
  ::endpwent();
  if (!is_protected) return std::nullopt;
  return common::in_quotes(path) + " is a home folder, or holds one, and is never removed";
}

}  // namespace tether::os
