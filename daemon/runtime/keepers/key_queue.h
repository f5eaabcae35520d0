// The keys that wait for one task's terminal. Its keeper is given those of one writer at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "daemon/runtime/loop/call.h"

namespace tether::keeper {
class Command;
class Report;
}  // namespace tether::keeper

namespace tether::runtime {

struct Keys {
  enum class Outcome : std::uint8_t { taken, not_running, keeper_too_old };

  std::uint64_t writer = 0;
  std::uint64_t offset = 0;
  std::string data;
  std::function<void(Outcome)> done;
};

class KeyQueue {
 public:
  // The keys wait only for as long as the result is held.
  Hold add(Keys keys);

  // What the keeper is to be sent now, if anything.
  std::optional<keeper::Command> take_command();
  // `is_first` on its connection: what was sent on the last one may not have arrived.
  void on_report(const keeper::Report& report, bool is_first);
  void end_all(Keys::Outcome outcome);

 private:
  std::shared_ptr<Keys> first();

  std::list<std::weak_ptr<Keys>> waiting_;  // Unlike a deque, it costs nothing while empty.
  std::weak_ptr<Keys> sent_;
  bool keeper_takes_keys_ = true;
};

}  // namespace tether::runtime
