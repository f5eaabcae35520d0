// A member's stall guards, in the shared memory that the daemon reads. WatchGuardsRequest in
// members.proto gives the layout.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "client/src/member/background.h"
#include "common/fd.h"
#include "tether/spec.h"

namespace tether::detail {

class GuardTable : public std::enable_shared_from_this<GuardTable> {
 public:
  static constexpr std::size_t kSlots = 1024;

  // A guard holds no reference, since counting them would cost more than all else that it does. So
  // a table that still has one is never freed.
  static std::shared_ptr<GuardTable> make();

  GuardTable(const GuardTable&) = delete;
  GuardTable& operator=(const GuardTable&) = delete;
  ~GuardTable();

  int fd() const { return fd_.get(); }

  // Returns the guard's serial number. `callback` may be empty, and must last until disarm().
  std::uint64_t arm(std::string_view name, Duration duration, bool warn_only,
                    std::function<void()>& callback);
  void disarm(std::uint64_t serial) noexcept;

  // Starts the guard's callback, if it is armed and has one that has not run.
  void expire(std::uint64_t serial);

 private:
  struct Slot;

  // What the daemon need not see of a slot. Each has a cache line, so threads do not contend.
  struct alignas(64) Ledger {
    std::atomic<bool> taken = false;
    std::uint64_t uses = 0;
    std::function<void()>* callback = nullptr;
    // The serial number while the callback may be run, with kClaimed or kRunning while it is.
    std::atomic<std::uint64_t> callable = 0;
  };

  GuardTable();

  std::size_t take_slot();

  const ForkDetector fork_detector_;
  common::Fd fd_;
  Slot* slots_ = nullptr;
  std::array<Ledger, kSlots> ledgers_;
};

}  // namespace tether::detail
