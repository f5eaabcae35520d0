// Users and groups, and acting as another user.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace tether::os {

struct User {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

// These may wait for a directory service.
std::optional<User> find_user(const std::string& name);
std::optional<gid_t> find_group(const std::string& name);
std::string user_name(uid_t uid);  // Its number, if it has no name.

// Who is at the other end of a Unix socket, as they were when they connected.
std::optional<User> user_at(int socket);

}  // namespace tether::os
