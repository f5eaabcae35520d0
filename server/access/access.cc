#include "server/access/access.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "common/os/socket.h"
#include "common/text.h"
#include "daemon/runtime/loop/log.h"

namespace tether::server {
namespace {

using common::in_quotes;
using core::Refusal;
using runtime::BadConfig;

// A name, or a number.
std::optional<gid_t> group_for(const std::string& key, const std::string& name) {
  if (name.empty()) return std::nullopt;
  if (name.size() < 10 && name.find_first_not_of("0123456789") == std::string::npos) {
    return std::stoul(name);
  }
  if (const std::optional<gid_t> gid = os::find_group(name)) return gid;
  throw BadConfig{key + ": this machine has no group " + in_quotes(name)};
}

std::string pem_file(const std::string& key, const std::string& path) {
  if (path.empty())
    throw BadConfig{"remote.listen needs " + key + ": there is no TCP without mutual TLS"};
  const std::optional<std::string> text = common::read_file(path);
  if (!text) throw BadConfig{key + ": cannot read " + path + ": " + common::error_text(errno)};
  if (text->find("-----BEGIN ") == std::string::npos) {
    throw BadConfig{key + ": " + path + " is not in PEM form"};
  }
  return *text;
}

bool is_in(const os::User& user, std::optional<gid_t> group) {
  return user.gid == group || std::count(user.groups.begin(), user.groups.end(), group) > 0;
}

ino_t inode_of(int fd) {
  struct stat info {};
  return ::fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode) ? info.st_ino : 0;
}

}  // namespace

Access::Access(const runtime::Config& config)
    : limits_(config.users),
      group_(group_for("users.group", config.users.group)),
      admin_group_(group_for("users.admin_group", config.users.admin_group)) {
  if (admin_group_ && !group_) throw BadConfig{"users.admin_group needs users.group"};
  if (group_ && ::geteuid() != 0) {
    throw BadConfig{"users.group: only a daemon that runs as root can serve several users"};
  }
  if (group_ && !os::can_identify_peers()) {
    throw BadConfig{
        "users.group: this kernel does not tell who is calling (it has no SO_PEERGROUPS), so each "
        "user needs a daemon of their own"};
  }
  if (group_) names_[0] = os::user_name(0);
  if (!config.remote.listen.empty()) load_remote(config.remote);
}

void Access::load_remote(const runtime::RemoteConfig& remote) {
  tls_ = {remote.listen, pem_file("remote.certificate", remote.certificate),
          pem_file("remote.key", remote.key), pem_file("remote.authority", remote.authority)};
  if (!remote.revocations.empty()) {
    const std::string lists = pem_file("remote.revocations", remote.revocations);
    try {
      revocations_ = Revocations{lists, tls_->authority};
    } catch (const std::runtime_error& error) {
      throw BadConfig{fmt::format("remote.revocations: {} {}", remote.revocations, error.what())};
    }
  }
  for (const auto& [certified, name] : remote.users) {
    const std::optional<os::User> user = os::find_user(name);
    if (!user) throw BadConfig{"remote.users: this machine has no user " + in_quotes(name)};
    if (user->uid != ::geteuid() && !is_in(*user, group_.value_or(-1))) {
      throw BadConfig{"remote.users: " + in_quotes(name) +
                      " is neither the daemon's user nor a member of users.group"};
    }
    remote_users_[certified] = *user;
    if (group_) names_[user->uid] = os::user_name(user->uid);
  }
}

std::vector<std::string> Access::update(const Access& fresh) {
  limits_ = fresh.limits_;
  names_.insert(fresh.names_.begin(), fresh.names_.end());
  std::vector<std::string> fixed;
  if (tls_ != fresh.tls_) fixed.emplace_back("[remote]");
  admin_group_ = fresh.admin_group_;
  // Without `listen` they were not read, and the port stays open until the next start.
  if (fresh.tls_) revocations_ = fresh.revocations_;
  if (group_ == fresh.group_) {
    remote_users_ = fresh.remote_users_;
  } else {
    fixed.emplace_back("users.group");
    // The new ones were checked against the other group, but those who are gone must go now.
    std::erase_if(remote_users_, [&](const auto& known) {
      const auto kept = fresh.remote_users_.find(known.first);
      return kept == fresh.remote_users_.end() || kept->second.uid != known.second.uid;
    });
  }
  return fixed;
}

void Access::open_home(const runtime::Layout& layout) const {
  if (!group_) return;
  for (const std::string& folder : {layout.home.folder, layout.home.socket_folder,
                                    layout.sockets_root(), layout.scratch_root()}) {
    if (!common::make_folders(folder, 0711) || ::chmod(folder.c_str(), 0711) != 0) {
      common::throw_errno("cannot open " + folder + " to the daemon's users");
    }
  }
  const std::string socket = layout.home.socket();
  if (::chown(socket.c_str(), 0, *group_) != 0 || ::chmod(socket.c_str(), 0660) != 0) {
    common::throw_errno("cannot open " + socket + " to the daemon's users");
  }
}

// A daemon for one user needs no groups, which not every kernel tells.
std::optional<os::User> Access::user_of(int socket) const {
  if (group_) return os::user_at(socket);
  const std::optional<os::Credentials> peer = os::peer_of(socket);
  return peer ? std::optional{os::User{peer->uid}} : std::nullopt;
}

bool Access::admit(int socket) {
  const std::optional<os::User> user = user_of(socket);
  if (!user) {
    runtime::log(
        runtime::LogLevel::warning,
        "a client is dropped, as the kernel does not tell who it is: " + common::error_text(errno));
    return false;
  }
  if (user->uid == 0 || user->uid == ::geteuid()) return true;
  if (!group_ || !is_in(*user, group_)) {
    runtime::log(runtime::LogLevel::debug,
                 fmt::format("uid {} may not use this daemon", user->uid));
    return false;
  }
  // gRPC does not say when it closes a connection, so we look when it matters.
  std::map<int, ino_t>& open = connections_[user->uid];
  if (open.size() >= limits_.connections) {
    std::erase_if(open, [](const auto& known) { return inode_of(known.first) != known.second; });
  }
  if (open.size() >= limits_.connections) {
    runtime::log(runtime::LogLevel::debug,
                 fmt::format("uid {} is at its limit, users.connections", user->uid));
    return false;
  }
  open[socket] = inode_of(socket);
  return true;
}

std::optional<uid_t> Access::unnamed_user(int socket) const {
  const std::optional<os::Credentials> peer = group_ ? os::peer_of(socket) : std::nullopt;
  return peer && !names_.contains(peer->uid) ? std::optional{peer->uid} : std::nullopt;
}

runtime::Caller Access::caller_for(const os::User& user) {
  if (!group_) return {.uid = user.uid};
  const auto name = names_.find(user.uid);
  return {.account = {.id = user.uid,
                      .name = name != names_.end() ? name->second : std::to_string(user.uid),
                      .gid = user.gid,
                      .groups = {user.groups.begin(), user.groups.end()}},
          .is_admin = user.uid == 0 || is_in(user, admin_group_.value_or(-1)),
          .uid = user.uid};
}

runtime::Caller Access::local_caller(int socket) {
  const std::optional<os::Credentials> peer = os::peer_of(socket);
  const std::optional<os::User> user = user_of(socket);
  if (!peer || !user) throw Refusal{Refusal::Code::unavailable, "cannot tell who is calling"};
  runtime::Caller caller = caller_for(*user);
  caller.pid = peer->pid;
  return caller;
}

void Access::check_not_revoked(const std::string& certificates) const {
  if (revocations_.has_any(certificates)) {
    throw Refusal{Refusal::Code::denied,
                  "your certificate has been revoked; ask the daemon's admin for a new one"};
  }
}

runtime::Caller Access::remote_caller(const std::vector<std::string>& certified_names) {
  for (const std::string& name : certified_names) {
    if (const auto mapped = remote_users_.find(name); mapped != remote_users_.end()) {
      runtime::Caller caller = caller_for(mapped->second);
      caller.is_remote = true;
      return caller;
    }
  }
  throw Refusal{
      Refusal::Code::denied,
      "the certificate of " + in_quotes(certified_names.empty() ? "" : certified_names[0]) +
          " stands for no user here; add it to [remote.users] in the daemon's tetherd.toml"};
}

runtime::Hold Access::count_call(const runtime::Caller& caller) {
  if (caller.account.is_daemons_own()) return nullptr;
  std::uint64_t& calls = calls_[caller.account.id];
  if (calls >= limits_.calls) {
    throw Refusal{
        Refusal::Code::over_limit,
        fmt::format("you have {} calls under way, which is the limit (users.calls in tetherd.toml)",
                    calls)};
  }
  ++calls;
  return runtime::hold_until([&calls] { --calls; });
}

}  // namespace tether::server
