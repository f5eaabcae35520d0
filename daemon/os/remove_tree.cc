#include "daemon/os/remove_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <string_view>

#include "common/fd.h"
#include "common/text.h"

namespace tether::os {
namespace {

// Each level holds a descriptor.
constexpr int kDeepest = 900;

// The attribute tells a bind mount within one file system too, from Linux 5.8 on.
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
    if (!first_error) first_error = "cannot remove " + common::in_quotes(path) + ": " + reason;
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
    const std::string by_fd = "/proc/self/fd/" + std::to_string(folder.get());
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

}  // namespace

std::optional<std::string> remove_tree(const std::string& path) {
  Remover remover;
  const std::size_t slash = path.rfind('/');
  const std::string name = path.substr(slash + 1);
  if (!path.starts_with('/') || name.empty() || name == "." || name == "..") {
    remover.fail(path, "it is not a plain absolute path");
  } else if (const common::Fd parent{
                 ::open(path.substr(0, slash + 1).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
             parent) {
    remover.remove(parent.get(), name.c_str(), path, 0);
  } else if (errno != ENOENT && errno != ENOTDIR) {
    remover.fail(path, common::error_text(errno));
  }
  return remover.first_error;
}

}  // namespace tether::os
