#include "daemon/keeper/task/owner.h"

#include <grp.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "common/fd.h"

namespace tether::keeper {
namespace {

bool take_groups(const Launch::Owner& owner) {
  return ::setgroups(owner.groups_size(), owner.groups().data()) == 0;
}

}  // namespace

AsOwner::AsOwner(const Launch& launch) : has_switched_(launch.has_owner()) {
  if (!has_switched_) return;
  gid_ = ::getegid();
  groups_.resize(::getgroups(0, nullptr));
  groups_.resize(::getgroups(static_cast<int>(groups_.size()), groups_.data()));
  const Launch::Owner& owner = launch.owner();
  is_owner_ = take_groups(owner) && ::setegid(owner.gid()) == 0 && ::seteuid(owner.uid()) == 0;
}

AsOwner::~AsOwner() {
  if (!has_switched_) return;
  const int error = errno;
  if (::seteuid(::getuid()) != 0 || ::setegid(gid_) != 0) std::abort();
  ::setgroups(groups_.size(), groups_.data());
  errno = error;
}

bool become_owner(const Launch& launch) {
  const Launch::Owner& owner = launch.owner();
  return !launch.has_owner() ||
         (take_groups(owner) && ::setresgid(owner.gid(), owner.gid(), owner.gid()) == 0 &&
          ::setresuid(owner.uid(), owner.uid(), owner.uid()) == 0);
}

bool give_to_owner(const Launch& launch, int fd) {
  return !launch.has_owner() || ::fchown(fd, launch.owner().uid(), -1) == 0;
}

bool give_to_owner(const Launch& launch, const std::string& path) {
  return !launch.has_owner() ||
         ::lchown(path.c_str(), launch.owner().uid(), launch.owner().gid()) == 0;
}

bool make_scratch_folder(const Launch& launch) {
  const std::string& path = launch.scratch_folder();
  if (path.empty()) return true;
  // The folder above it must belong to the owner, who could otherwise not remove it.
  const std::string above = path.substr(0, path.rfind('/'));
  if (launch.has_owner() && !(common::make_folders(above, 0700) && give_to_owner(launch, above))) {
    return false;
  }
  const AsOwner as_owner{launch};
  return as_owner && common::make_folders(path, 0700);
}

}  // namespace tether::keeper
