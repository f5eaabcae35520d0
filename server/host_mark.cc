#include "server/host_mark.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <sstream>

#include "common/os/clock.h"
#include "common/text.h"

namespace tether::server {
namespace {

// The file has a line for each of these.
struct Host {
  std::string name;
  std::string boot_id;
  std::string name_space;  // The UTS namespace, which stays the same when the host is renamed.
};

std::string mark_path(const runtime::Layout& layout) { return layout.home.folder + "/host"; }

Host this_host() {
  utsname system{};
  ::uname(&system);
  struct stat space {};
  ::stat("/proc/self/ns/uts", &space);
  return {system.nodename, os::boot_id(), std::to_string(space.st_ino)};
}

std::optional<Host> marked_host(const runtime::Layout& layout) {
  std::istringstream lines{common::read_file(layout.pinned(mark_path(layout)), 4096).value_or("")};
  Host host;
  const bool is_whole = std::getline(lines, host.name) && std::getline(lines, host.boot_id) &&
                        std::getline(lines, host.name_space);
  return is_whole ? std::optional{host} : std::nullopt;
}

bool has_live_keeper(const runtime::Layout& layout) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator{layout.sockets_root(), error}) {
    sockaddr_un address{.sun_family = AF_UNIX};
    entry.path().string().copy(address.sun_path, sizeof address.sun_path - 1);
    const common::Fd socket{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
      return true;
    }
  }
  return false;
}

void check_host(const runtime::Layout& layout, bool has_lock) {
  const std::optional<Host> other = marked_host(layout);
  const Host here = this_host();
  if (!other || other->name == here.name) return;
  if (other->boot_id == here.boot_id && here.boot_id != "unknown") {
    if (other->name_space == here.name_space) return;  // This host has been renamed.
    // It is another container on this kernel, so we can see whether anything of it is left.
    if ((has_lock || !common::is_claimed(layout.home)) && !has_live_keeper(layout)) return;
  }
  throw std::runtime_error{fmt::format(
      "the home {0} belongs to the host {1}, where its daemon or its groups may be running. Use "
      "tether there, or give this host a TETHER_HOME of its own. If {1} is gone, or is this "
      "host's old name, remove the file {2}",
      layout.home.folder, common::in_quotes(other->name), mark_path(layout))};
}

}  // namespace

void check_host_mark(const runtime::Layout& layout) { check_host(layout, false); }

void set_host_mark(const runtime::Layout& layout) {
  const std::string path = layout.pinned(mark_path(layout));
  // Of two hosts that start at the same moment, only one makes the file.
  common::Fd file{::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  if (!file && errno == EEXIST) {
    check_host(layout, true);
    file.reset(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  }
  // A full disk must not keep the daemon from starting, so a failure here is no error.
  const Host here = this_host();
  const std::string text = fmt::format("{}\n{}\n{}\n", here.name, here.boot_id, here.name_space);
  if (common::write_all(file.get(), text)) {
    [[maybe_unused]] const int cut = ::ftruncate(file.get(), static_cast<off_t>(text.size()));
  }
}

void remove_host_mark(const runtime::Layout& layout) {
  ::unlink(layout.pinned(mark_path(layout)).c_str());
}

}  // namespace tether::server
