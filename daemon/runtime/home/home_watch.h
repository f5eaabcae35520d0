#pragma once

#include <memory>
#include <optional>

#include "common/fd.h"
#include "daemon/runtime/home/layout.h"
#include "daemon/runtime/loop/loop.h"

namespace tether::runtime {

// Notices when files of the home are removed. It waits on inotify, and also looks every few seconds
// if that is not available or would miss what other hosts do.
class HomeWatch {
 public:
  // How long to leave the home alone after a removal. An `rm -r` that is under way would fail if
  // files appeared or vanished in front of it.
  static constexpr std::chrono::milliseconds kSettlingTime{300};

  // `on_lost` is called once, when the home is lost. Until then, `on_change` is called shortly
  // after the daemon's socket may have been removed.
  HomeWatch(Loop& loop, Workers& workers, Layout layout, Action on_lost, Action on_change);

  // Has `on_change` called again in a few seconds.
  void try_again();

 private:
  void take_events();
  void check(bool has_settled);

  Loop& loop_;
  Workers& workers_;
  Layout layout_;
  Action on_lost_;
  Action on_change_;
  std::shared_ptr<common::Fd> inotify_;  // A worker may still use it when this is destroyed.
  std::optional<Watch> watch_;
  Timer timer_;
  bool is_checking_ = false;
  bool has_new_events_ = false;  // They came after the last check began.
  bool is_over_ = false;
};

}  // namespace tether::runtime
