// A keeper of the system's daemon stays root, so that its task can neither kill it nor forge its
// record. Whatever it does with a path that the task's owner chose, it does as that owner.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "daemon/keeper/formats/keeper.pb.h"

namespace tether::keeper {

// While it lives, the calling process has the owner's rights and no others. Does nothing for a
// launch that names no owner.
class AsOwner {
 public:
  explicit AsOwner(const Launch& launch);
  AsOwner(const AsOwner&) = delete;
  AsOwner& operator=(const AsOwner&) = delete;
  ~AsOwner();

  // If false, errno says why, and nothing may be done.
  explicit operator bool() const { return is_owner_; }

 private:
  bool has_switched_;
  bool is_owner_ = true;
  gid_t gid_ = 0;
  std::vector<gid_t> groups_;
};

// The functions below return false, with errno set, on failure.

// Switches user for good. It is safe in a child of vfork(2).
bool become_owner(const Launch& launch);

// Hands over a file that the keeper has made for the task.
bool give_to_owner(const Launch& launch, int fd);
bool give_to_owner(const Launch& launch, const std::string& path);

bool make_scratch_folder(const Launch& launch);

}  // namespace tether::keeper
