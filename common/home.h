// Where a daemon keeps its things, and how a client finds them.
#pragma once

#include <string>

namespace tether::common {

// The socket of the daemon that serves the whole machine.
inline constexpr const char* kSystemSocket = "/run/tether/tether.sock";

// What `tetherd` exits with when another daemon already has its home.
inline constexpr int kExitAlreadyRunning = 3;

// One daemon's folder. All paths are absolute.
struct Home {
  std::string folder;
  std::string config;  // Need not exist.
  // `folder`, unless that would make a socket's path too long: then a folder under /tmp.
  std::string socket_folder;

  // A daemon that stops in good order removes this; one that is killed leaves it behind.
  std::string socket() const { return socket_folder + "/tether.sock"; }
  std::string address() const { return "unix:" + socket(); }
  // Locked with flock(2) while a daemon runs. Holds its pid on the first line.
  std::string pid_file() const { return folder + "/tetherd.pid"; }
  std::string log_file() const { return folder + "/tetherd.log"; }
};

// The home in `folder`, which may be relative and need not exist.
Home home_at(const std::string& folder);

// The caller's own home, under $XDG_STATE_HOME. Each host has its own, and so has each Slurm job
// and step. Root passes over a $HOME or an XDG folder that is another user's. A daemon passes its
// namespaces on to its tasks, so a caller that finds the usual one running in other namespaces gets
// a home of its own too. Throws std::runtime_error if there is no $HOME.
Home users_home();

// That of the daemon that serves the whole machine.
Home system_home();

// The home in $TETHER_HOME if that is set, else the user's.
Home default_home();

// Makes the folders, private to the caller. Throws std::runtime_error if it cannot, or if one
// belongs to someone else.
void prepare_home(const Home& home);

// Whether a daemon on this host holds the home, even if its socket is missing.
bool is_claimed(const Home& home);

// Tells the caller's mount, pid, network and user namespaces from any others. A daemon writes it on
// the second line of its pid file.
std::string namespace_tag();

}  // namespace tether::common
