#include "common/os/user.h"

#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>

#include <cerrno>

namespace tether::os {
namespace {

// Calls one of the C library's reentrant look-ups with a buffer that is large enough.
template <typename Entry, typename Key, typename Use>
auto look_up(int (*find)(Key, Entry*, char*, std::size_t, Entry**), std::type_identity_t<Key> key,
             Use use) {
  constexpr std::size_t kLargestEntry = 16 << 20;
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> buffer(4096);
  while (find(key, &entry, buffer.data(), buffer.size(), &found) == ERANGE &&
         buffer.size() < kLargestEntry) {
    buffer.resize(4 * buffer.size());
  }
  return found != nullptr ? std::optional{use(entry)} : std::nullopt;
}

}  // namespace

std::optional<User> find_user(const std::string& name) {
  return look_up(::getpwnam_r, name.c_str(), [](const passwd& entry) {
    User user{entry.pw_uid, entry.pw_gid};
    int count = 0;
    while (::getgrouplist(entry.pw_name, user.gid, user.groups.data(), &count) < 0) {
      user.groups.resize(count);
    }
    user.groups.resize(count);
    return user;
  });
}

std::optional<gid_t> find_group(const std::string& name) {
  return look_up(::getgrnam_r, name.c_str(), [](const group& entry) { return entry.gr_gid; });
}

std::string user_name(uid_t uid) {
  return look_up(::getpwuid_r, uid, [](const passwd& entry) { return std::string{entry.pw_name}; })
      .value_or(std::to_string(uid));
}

std::optional<User> user_at(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  User user{peer.uid, peer.gid};
  for (size = 0; ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, user.groups.data(), &size) != 0;) {
    if (errno != ERANGE) return std::nullopt;
    user.groups.resize(size / sizeof(gid_t));
  }
  return user;
}

}  // namespace tether::os
