#include "common/home.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <filesystem>
#include <stdexcept>

#include <fmt/format.h>
#include "common/fd.h"
#include "common/slurm.h"
#include "common/unix_socket.h"
#include "common/variables.h"

namespace tether::common {
namespace {

// Of the 107 bytes in a socket's path, this leaves enough for the longest name of a keeper's.
constexpr std::size_t kLongestSocketFolder = 72;

// FNV-1a. It names folders, so it must never change.
std::string short_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return fmt::format("{:x}", hash);
}

std::string short_sockets_root() { return fmt::format("/tmp/tether-{}", ::geteuid()); }

// Whether the caller is root, and this folder is another user's or would be made inside one. That
// is so after `su` or `sudo -E`, and what root made there would lock the owner out.
bool is_root_in_anothers(std::filesystem::path folder) {
  if (::geteuid() != 0) return false;
  struct stat info {};
  while (::stat(folder.c_str(), &info) != 0 && folder.has_relative_path()) {
    folder = folder.parent_path();
  }
  return info.st_uid != 0;
}

// tether's folder below the XDG folder in the variable `name`.
std::string xdg_folder(const char* name, const std::string& under_home) {
  if (const std::string base = variable(name);
      base.starts_with('/') && !is_root_in_anothers(base + "/tether")) {
    return base + "/tether";
  }
  if (const std::string home = variable("HOME");
      !home.empty() && !is_root_in_anothers(home + under_home + "/tether")) {
    return home + under_home + "/tether";
  }
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer;
  ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) {
    throw std::runtime_error("cannot tell where to keep tether's state: set HOME or TETHER_HOME");
  }
  return entry.pw_dir + under_home + "/tether";
}

bool is_served(const Home& home) { return static_cast<bool>(connect_unix(home.socket())); }

bool is_served_from_elsewhere(const Home& home, const std::string& our_tag) {
  const std::string pid_file = read_file(home.pid_file()).value_or("");
  if (pid_file.empty() || pid_file.find('\n' + our_tag) != std::string::npos) return false;
  // A service manager may hold the socket for a daemon that has yet to replace an old pid file.
  const Fd file{::open(home.pid_file().c_str(), O_RDONLY | O_CLOEXEC)};
  return ::flock(file.get(), LOCK_SH | LOCK_NB) != 0 && is_served(home);
}

void make_own_folder(const std::string& folder, bool may_be_link) {
  if (!make_folders(folder, 0700)) throw_errno("cannot make the folder " + folder);
  struct stat info {};
  if ((may_be_link ? ::stat(folder.c_str(), &info) : ::lstat(folder.c_str(), &info)) != 0) {
    throw_errno("cannot use the folder " + folder);
  }
  if (!S_ISDIR(info.st_mode)) throw std::runtime_error(folder + " is not a folder");
  if (info.st_uid != ::geteuid()) {
    throw std::runtime_error(
        fmt::format("{} belongs to another user (uid {}); set TETHER_HOME to a folder of your own",
                    folder, info.st_uid));
  }
}

}  // namespace

Home home_at(const std::string& folder) {
  // Two spellings of one folder must come to one socket.
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(folder, error);
  if (error) {
    throw std::runtime_error(fmt::format(
        "cannot tell where the home {} is: the working folder has been removed", folder));
  }
  std::string path = std::filesystem::weakly_canonical(absolute, error);
  if (error) path = absolute.lexically_normal();
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return {.folder = path,
          .config = path + "/tetherd.toml",
          .socket_folder = path.size() <= kLongestSocketFolder
                               ? path
                               : short_sockets_root() + "/" + short_hash(path)};
}

Home users_home() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::string folder = xdg_folder("XDG_STATE_HOME", "/.local/state") + "/" + host.data();
  if (const std::string place = slurm_place(); !place.empty()) folder += ".job-" + place;

  const std::string tag = namespace_tag();
  Home home = home_at(folder);
  if (Home apart = home_at(folder + ".ns-" + tag);
      is_served(apart) || is_served_from_elsewhere(home, tag)) {
    home = std::move(apart);
  }
  home.config = xdg_folder("XDG_CONFIG_HOME", "/.config") + "/tetherd.toml";
  return home;
}

Home system_home() {
  return {.folder = "/var/lib/tether",
          .config = "/etc/tether/tetherd.toml",
          .socket_folder = "/run/tether"};
}

Home default_home() {
  const std::string folder = variable("TETHER_HOME");
  return folder.empty() ? users_home() : home_at(folder);
}

void prepare_home(const Home& home) {
  if (const std::string users = variable("HOME");
      users.starts_with('/') && is_root_in_anothers(home.folder) &&
      home.folder.starts_with(home_at(users).folder + "/")) {
    throw std::runtime_error(
        fmt::format("{} is in the home of another user, whom root's files would lock out; set "
                    "TETHER_HOME to a folder of your own",
                    home.folder));
  }
  make_own_folder(home.folder, true);
  if (home.socket_folder == home.folder) return;
  if (home.socket_folder.starts_with(short_sockets_root()))
    make_own_folder(short_sockets_root(), false);
  make_own_folder(home.socket_folder, false);
}

bool is_claimed(const Home& home) {
  const Fd folder{::open(home.folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  return folder && ::flock(folder.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

std::string namespace_tag() {
  std::string inodes;
  for (const char* kind : {"mnt", "pid", "net", "user"}) {
    struct stat info {};
    ::stat(fmt::format("/proc/self/ns/{}", kind).c_str(), &info);
    inodes += fmt::format("{} ", info.st_ino);
  }
  return short_hash(inodes);
}

}  // namespace tether::common
