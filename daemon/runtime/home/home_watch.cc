#include "daemon/runtime/home/home_watch.h"

#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include "daemon/runtime/loop/errand.h"

namespace tether::runtime {
namespace {

constexpr auto kHomePollInterval = std::chrono::seconds{3};

// Whether only this host can change the file system, so that inotify sees every change.
bool is_local(int folder) {
  constexpr std::uint32_t kZfsMagic = 0x2fc12fc1;
  constexpr std::array<std::uint32_t, 7> kLocal{
      EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
      TMPFS_MAGIC,      OVERLAYFS_SUPER_MAGIC, kZfsMagic};
  struct statfs info {};
  return ::fstatfs(folder, &info) == 0 &&
         std::ranges::count(kLocal, static_cast<std::uint32_t>(info.f_type)) > 0;
}

// Returns whether every watch is in place. A watch that exists already is left as it is.
bool add_watches(int inotify, const Layout& layout) {
  constexpr std::uint32_t kRemovals = IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_MOVE_SELF;
  const auto add = [inotify](const std::string& path, std::uint32_t events) {
    return ::inotify_add_watch(inotify, path.c_str(), events | IN_MASK_ADD) >= 0;
  };
  bool complete = add(layout.folder->pinned_path(), kRemovals);
  complete &= add(layout.home.socket_folder, kRemovals);
  // The home also moves when a folder above it does. One that we may not read is not ours to move.
  for (auto above = std::filesystem::path{layout.home.folder}.parent_path();
       above.has_relative_path(); above = above.parent_path()) {
    complete &= add(above, IN_MOVE_SELF) || errno == EACCES;
  }
  return complete;
}

}  // namespace

HomeWatch::HomeWatch(Loop& loop, Workers& workers, Layout layout, Action on_lost, Action on_change)
    : loop_(loop),
      workers_(workers),
      layout_(std::move(layout)),
      on_lost_(std::move(on_lost)),
      on_change_(std::move(on_change)),
      inotify_(std::make_shared<common::Fd>(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC))),
      timer_(loop) {
  if (*inotify_) {
    watch_.emplace(loop, inotify_->get());
    watch_->when_readable([this] { take_events(); });
  }
  check(false);
}

void HomeWatch::take_events() {
  // Which files they name does not matter, since the check looks at the disk.
  std::array<char, 4096> events;
  while (::read(inotify_->get(), events.data(), events.size()) > 0) {
  }
  if (is_over_) return;
  watch_->when_readable([this] { take_events(); });
  has_new_events_ = true;
  check(false);
}

void HomeWatch::check(bool has_settled) {
  if (std::exchange(is_checking_, true)) return;
  has_new_events_ = false;
  timer_.cancel();
  const auto look = [inotify = inotify_, layout = layout_] {
    const bool sees_all = add_watches(inotify->get(), layout) && is_local(layout.folder->fd());
    layout.folder->check_lost();
    return sees_all;
  };
  offload(loop_, workers_, look, [this, has_settled](bool sees_all) {
    is_checking_ = false;
    is_over_ = layout_.folder->is_lost();
    if (is_over_) return on_lost_();
    if (has_new_events_) return check(false);
    if (!has_settled) return timer_.start(kSettlingTime, [this] { check(true); });
    on_change_();
    if (!sees_all) try_again();
  });
}

void HomeWatch::try_again() {
  timer_.start(kHomePollInterval, [this] { check(true); });
}

}  // namespace tether::runtime
