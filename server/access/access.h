#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/os/user.h"
#include "daemon/runtime/config/config.h"
#include "daemon/runtime/home/layout.h"
#include "daemon/runtime/loop/call.h"
#include "server/access/revocations.h"

namespace tether::server {

// Who may use the daemon, and as whom.
class Access {
 public:
  // The contents of the files that [remote] names.
  struct Tls {
    std::string listen;
    std::string certificate;
    std::string key;
    std::string authority;

    bool operator==(const Tls&) const = default;
  };

  // Throws runtime::BadConfig for a user, group or file that is not there, or that this daemon
  // cannot serve. It may wait for a directory service.
  explicit Access(const runtime::Config& config);

  // Takes the limits, the admins, the remote users and the revocations from `fresh`. Returns the
  // keys of the other settings that differ.
  std::vector<std::string> update(const Access& fresh);

  bool is_multi_user() const { return group_.has_value(); }
  const std::optional<Tls>& tls() const { return tls_; }

  // Lets the users through to their sockets and scratch folders, and to nothing else.
  void open_home(const runtime::Layout& layout) const;

  // Whether to serve a connection that has just been accepted.
  bool admit(int socket);

  // The user at the other end, if their name has yet to be looked up. That may block, so the caller
  // does it off the loop, and gives the result to set_name() before the connection is served.
  std::optional<uid_t> unnamed_user(int socket) const;
  void set_name(uid_t uid, std::string name) { names_[uid] = std::move(name); }

  // These three throw core::Refusal. `certificates` is the caller's chain, in PEM form.
  void check_not_revoked(const std::string& certificates) const;
  runtime::Caller local_caller(int socket);
  runtime::Caller remote_caller(const std::vector<std::string>& certified_names);

  // Counts a call against its user's limit while the result is held. Throws core::Refusal.
  runtime::Hold count_call(const runtime::Caller& caller);

 private:
  std::optional<os::User> user_of(int socket) const;
  runtime::Caller caller_for(const os::User& user);
  void load_remote(const runtime::RemoteConfig& remote);

  runtime::UsersConfig limits_;
  std::optional<gid_t> group_;
  std::optional<gid_t> admin_group_;
  std::optional<Tls> tls_;
  Revocations revocations_;
  std::map<std::string, os::User> remote_users_;
  std::map<uid_t, std::string> names_;
  std::map<uid_t, std::map<int, ino_t>> connections_;  // Some may have been closed.
  std::map<uid_t, std::uint64_t> calls_;
};

}  // namespace tether::server
