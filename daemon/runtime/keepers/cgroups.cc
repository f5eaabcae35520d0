#include "daemon/runtime/keepers/cgroups.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <iterator>
#include <set>
#include <sstream>

#include "common/fd.h"
#include "common/os/cgroup.h"
#include "daemon/runtime/loop/log.h"

namespace tether::runtime {
namespace {

// A cgroup that hands controllers down may hold no process itself, so ours live in this child.
constexpr std::string_view kKeepersCgroup = "/tether-keepers";

std::string cgroup_folder(const std::string& setting) {
  std::string own = os::own_cgroup().value_or("/sys/fs/cgroup");
  if (own.ends_with(kKeepersCgroup)) own.resize(own.size() - kKeepersCgroup.size());
  std::string folder = (std::filesystem::path{own} / setting).lexically_normal();
  if (folder.ends_with('/')) folder.pop_back();
  return folder;
}

}  // namespace

Cgroups::Cgroups(const std::string& setting) {
  if (setting.empty()) {
    no_limits_ =
        "this daemon has no cgroup; run it as a service (systemctl --user enable --now "
        "tetherd.socket), or set `cgroup` in tetherd.toml to one that is delegated to you";
    return;
  }
  try {
    take_over(setting);
  } catch (const std::runtime_error& error) {
    no_limits_ = std::string{error.what()} + "; use cgroup v2, and put Delegate=yes in its unit";
    log(LogLevel::warning, no_limits_);
  }
}

void Cgroups::take_over(const std::string& setting) {
  const os::Cgroup root{cgroup_folder(setting)};
  // The machine's own root has no such file, and must not be taken over.
  if (!root.read("cgroup.events")) {
    throw std::runtime_error{root.folder + " is no cgroup that could be delegated"};
  }
  const os::Cgroup keepers{root.folder + std::string{kKeepersCgroup}};
  if (::mkdir(keepers.folder.c_str(), 0755) != 0 && errno != EEXIST) {
    common::throw_errno("cannot make a cgroup in " + root.folder);
  }
  root_ = root.folder;
  std::istringstream processes{root.read("cgroup.procs").value_or("")};
  for (std::string pid; processes >> pid;) keepers.write("cgroup.procs", pid);
  std::vector<std::string> missing;
  std::istringstream listed{root.read("cgroup.controllers").value_or("")};
  const std::set<std::string> delegated{std::istream_iterator<std::string>{listed}, {}};
  for (const std::string controller : {"memory", "pids", "cpu"}) {
    const bool enabled =
        delegated.contains(controller) && root.write("cgroup.subtree_control", "+" + controller);
    (enabled ? controllers_ : missing).push_back(controller);
  }
  if (controllers_.empty())
    throw std::runtime_error{"cannot enable any controller in " + root.folder};
  if (missing.empty()) return;
  // Before systemd 252, a user's manager gets only memory and pids.
  no_limits_ = fmt::format(
      "only the {} controller{} delegated to this daemon; have an admin add Delegate={} to "
      "user@.service",
      fmt::join(controllers_, " and "), controllers_.size() > 1 ? "s are" : " is",
      fmt::join(missing, " "));
}

std::string Cgroups::folder_for(const std::string& name) const {
  return root_.empty() ? "" : root_ + "/" + name;
}

void Cgroups::move_to_keepers(int pid) const {
  if (root_.empty()) return;
  if (!os::Cgroup{root_ + std::string{kKeepersCgroup}}.write("cgroup.procs", std::to_string(pid))) {
    log(LogLevel::error, "cannot move the keepers into " + root_ + ", so a restart of this " +
                             "service would kill its tasks: " + common::error_text(errno));
  }
}

}  // namespace tether::runtime
