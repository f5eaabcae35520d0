#include "client/src/member/guard_table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include <fmt/format.h>
#include "common/text.h"
#include "tether/error.h"

namespace tether::detail {

struct GuardTable::Slot {
  std::atomic<std::int64_t> deadline;
  std::int64_t duration;
  std::uint64_t serial;
  std::uint32_t flags;
  std::uint32_t thread;
  std::array<char, 96> name;
};

namespace {

constexpr std::size_t kSlotSize = 128;
constexpr std::size_t kTableSize = GuardTable::kSlots * kSlotSize;
constexpr std::uint32_t kWarnOnly = 1;
constexpr std::uint64_t kClaimed = std::uint64_t{1} << 62;  // It is being moved out of its guard.
constexpr std::uint64_t kRunning = std::uint64_t{1} << 63;

struct ThisThread {
  std::uint32_t id = 0;
  std::size_t last_slot = 0;
};
constinit thread_local ThisThread this_thread;

[[noreturn]] void throw_no_table() {
  throw Error(ErrorCode::resource_exhausted,
              "cannot make the table of stall guards: " + common::error_text(errno));
}

}  // namespace

std::shared_ptr<GuardTable> GuardTable::make() {
  return {new GuardTable, [](GuardTable* table) {
            const auto is_taken = [](const Ledger& ledger) { return ledger.taken.load(); };
            if (std::ranges::none_of(table->ledgers_, is_taken)) delete table;
          }};
}

GuardTable::GuardTable() : fd_(::memfd_create("tether-guards", MFD_CLOEXEC | MFD_ALLOW_SEALING)) {
  static_assert(sizeof(Slot) == kSlotSize);
  if (!fd_ || ::ftruncate(fd_.get(), kTableSize) != 0 ||
      ::fcntl(fd_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw_no_table();
  }
  void* memory = ::mmap(nullptr, kTableSize, PROT_READ | PROT_WRITE, MAP_SHARED, fd_.get(), 0);
  if (memory == MAP_FAILED) throw_no_table();
  slots_ = static_cast<Slot*>(memory);
}

GuardTable::~GuardTable() { ::munmap(slots_, kTableSize); }

std::size_t GuardTable::take_slot() {
  for (std::size_t tried = 0; tried < kSlots; ++tried) {
    const std::size_t index = (this_thread.last_slot + tried) % kSlots;
    std::atomic<bool>& taken = ledgers_[index].taken;
    if (!taken.load(std::memory_order_relaxed) &&
        !taken.exchange(true, std::memory_order_acquire)) {
      return this_thread.last_slot = index;
    }
  }
  throw Error(ErrorCode::resource_exhausted,
              fmt::format("a member can have at most {} stall guards at once", kSlots));
}

std::uint64_t GuardTable::arm(std::string_view name, Duration duration, bool warn_only,
                              std::function<void()>& callback) {
  if (this_thread.id == 0) this_thread.id = ::gettid();
  const std::size_t index = take_slot();
  Ledger& ledger = ledgers_[index];
  const std::uint64_t serial = ++ledger.uses * kSlots + index;
  ledger.callback = callback ? &callback : nullptr;
  if (callback) ledger.callable.store(serial, std::memory_order_release);

  Slot& slot = slots_[index];
  slot.duration = duration.count();
  slot.serial = serial;
  slot.flags = warn_only ? kWarnOnly : 0;
  slot.thread = this_thread.id;
  const std::size_t length = name.copy(slot.name.data(), slot.name.size());
  if (length < slot.name.size()) slot.name[length] = '\0';
  const Duration deadline = std::chrono::steady_clock::now().time_since_epoch() + duration;
  slot.deadline.store(deadline.count(), std::memory_order_release);
  return serial;
}

void GuardTable::disarm(std::uint64_t serial) noexcept {
  if (fork_detector_.is_inherited()) return;  // The memory is still the parent's too.
  Ledger& ledger = ledgers_[serial % kSlots];
  slots_[serial % kSlots].deadline.store(0, std::memory_order_release);
  if (std::uint64_t expected = serial;
      ledger.callback != nullptr && !ledger.callable.compare_exchange_strong(expected, 0)) {
    ledger.callable.wait(serial | kClaimed);
    if (!CallbackScope::is_active()) ledger.callable.wait(serial | kRunning);
  }
  ledger.taken.store(false, std::memory_order_release);
}

void GuardTable::expire(std::uint64_t serial) {
  Ledger& ledger = ledgers_[serial % kSlots];
  std::uint64_t expected = serial;
  if (serial < kSlots || serial >= kClaimed ||
      !ledger.callable.compare_exchange_strong(expected, serial | kClaimed)) {
    return;
  }
  auto callback = std::make_shared<std::function<void()>>(std::exchange(*ledger.callback, nullptr));
  ledger.callable = serial | kRunning;
  ledger.callable.notify_all();

  run_detached("tether-guard", [self = shared_from_this(), &ledger, serial, callback] {
    const CallbackScope scope;
    try {
      (*callback)();
    } catch (...) {
      warn("the callback of a stall guard threw: " + current_exception_text());
    }
    *callback = nullptr;
    std::uint64_t running = serial | kRunning;
    ledger.callable.compare_exchange_strong(running, 0);
    ledger.callable.notify_all();
  });
}

}  // namespace tether::detail
