#include "client/src/connection/differences.h"

#include <grp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include "common/slurm.h"
#include "common/text.h"

namespace tether::detail {
namespace {

struct UnixGroups {
  gid_t primary = 0;
  std::set<gid_t> all;
};

UnixGroups with_primary(gid_t primary, const std::vector<gid_t>& others) {
  UnixGroups groups{primary, {others.begin(), others.end()}};
  groups.all.insert(primary);
  return groups;
}

UnixGroups own_unix_groups() {
  std::vector<gid_t> others(::getgroups(0, nullptr));
  ::getgroups(static_cast<int>(others.size()), others.data());
  return with_primary(::getegid(), others);
}

// Nothing if the kernel does not tell.
std::optional<UnixGroups> unix_groups_at(int socket, gid_t primary) {
  std::vector<gid_t> others;
  for (socklen_t size = 0;
       ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, others.data(), &size) != 0;) {
    if (errno != ERANGE) return std::nullopt;
    others.resize(size / sizeof(gid_t));
  }
  return with_primary(primary, others);
}

std::string unix_group_name(gid_t gid) {
  group entry{};
  group* found = nullptr;
  std::vector<char> buffer(1 << 20);  // The entry lists all members.
  ::getgrgid_r(gid, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? common::printable(entry.gr_name) : std::to_string(gid);
}

std::vector<std::string> compare(const UnixGroups& ours, const UnixGroups& theirs) {
  std::vector<std::string> parts;
  const auto add = [&](const char* word, const UnixGroups& having, const UnixGroups& lacking) {
    std::vector<std::string> names;
    for (const gid_t gid : having.all) {
      if (gid != having.primary && !lacking.all.contains(gid))
        names.push_back(unix_group_name(gid));
    }
    if (!names.empty()) parts.push_back(fmt::format("{} {}", word, fmt::join(names, ", ")));
  };
  if (ours.primary != theirs.primary) {
    parts.push_back(fmt::format("primary group {}, not {}", unix_group_name(theirs.primary),
                                unix_group_name(ours.primary)));
  }
  add("without", ours, theirs);
  add("with", theirs, ours);
  return parts;
}

}  // namespace

std::vector<std::string> daemon_differences(int socket, bool named) {
  ucred peer{};
  socklen_t size = sizeof peer;
  // Another user's daemon runs tasks with the caller's own groups.
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != ::geteuid()) {
    return {};
  }
  std::vector<std::string> warnings;
  const UnixGroups ours = own_unix_groups();
  if (const auto parts =
          compare(ours, unix_groups_at(socket, peer.gid).value_or(UnixGroups{peer.gid, ours.all}));
      !parts.empty()) {
    warnings.push_back(fmt::format(
        "tasks get the daemon's Unix groups, which differ from yours ({}); after `tether daemon "
        "stop --keep-tasks`, a daemon that you start has yours",
        fmt::join(parts, "; ")));
  }
  if (const std::string place = named ? "" : common::other_slurm_place(peer.pid); !place.empty()) {
    warnings.push_back(fmt::format(
        "the daemon was started in Slurm's {}, and its tasks may be killed when that ends; use "
        "another TETHER_HOME",
        (place.find('.') == std::string::npos ? "job " : "step ") + common::printable(place)));
  }
  return warnings;
}

}  // namespace tether::detail
