// Finding a daemon's socket, opening it, and starting the daemon.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "client/src/connection/remote.h"
#include "common/fd.h"
#include "common/home.h"
#include "tether/client.h"

namespace tether::detail {

struct DialResult {
  common::Fd socket;  // Empty if no daemon listens.
  // Why there is no socket: ENOENT if no daemon ran or it stopped in good order, ECONNREFUSED if it
  // was killed, EAGAIN if too many clients wait for it.
  int error = 0;
  pid_t pid = 0;  // The daemon's, or 0 if it is in another pid namespace.
};

class Endpoint {
 public:
  explicit Endpoint(const ClientOptions& options);

  std::string address() const { return remote_ ? remote_->address() : "unix:" + path_; }
  // If this is set, there is nothing to dial or to start.
  const std::optional<Remote>& remote() const { return remote_; }
  bool has_home() const { return home_.has_value(); }
  bool can_start() const { return can_start_; }
  // Whether a daemon holds the home. If it has no socket, it will soon make one or exit.
  bool is_claimed() const { return home_ && common::is_claimed(*home_); }

  // Connects to the socket. Throws for a failure that neither waiting nor a new daemon would fix.
  DialResult dial() const;

  // Starts a daemon, unless one listens or someone else is starting one. If there may be none
  // listening afterwards, returns why. Throws if the daemon refuses to start. With
  // `only_to_replace`, it starts none unless the last one died.
  std::string start(bool only_to_replace) const;

 private:
  void choose_private_home();
  void check_listener(DialResult& dialled) const;

  std::optional<Remote> remote_;
  std::string path_;
  std::optional<common::Home> home_;
  bool can_start_ = false;
  bool private_ = false;
  std::function<void(const std::string&)> on_notice_;
};

}  // namespace tether::detail
