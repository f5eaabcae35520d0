#pragma once

#include <functional>
#include <map>
#include <vector>

#include "common/fd.h"
#include "daemon/core/model/effects.h"
#include "daemon/core/model/events.h"
#include "daemon/runtime/loop/call.h"

namespace tether::runtime {

// Watches members' processes and stall guards.
class MemberWatch {
 public:
  // Never called from inside one of the methods below.
  using OnEvent = std::function<void(core::Event)>;

  MemberWatch(Loop& loop, OnEvent on_event) : loop_(loop), on_event_(std::move(on_event)) {}

  void watch(const core::WatchMember& request);
  void forget(core::MemberId id) { members_.erase(id); }

  // Throws core::Refusal if the member's table cannot be read.
  void open_guards(const core::Member& member, int fd);
  void read_guards(const core::Member& member);

 private:
  struct Watched {
    std::map<core::ProcessId, Hold> living;
    common::Fd guards;
  };

  Loop& loop_;
  OnEvent on_event_;
  std::map<core::MemberId, Watched> members_;
};

}  // namespace tether::runtime
