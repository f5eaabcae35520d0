#include "daemon/runtime/members/guard_table.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "common/os/process.h"
#include "common/text.h"
#include "common/units.h"

namespace tether::runtime {
namespace {

constexpr std::size_t kSlots = 1024;
constexpr std::uint32_t kOnlyWarns = 1;

struct Slot {
  std::int64_t deadline;
  std::int64_t duration;
  std::uint64_t serial;
  std::uint32_t flags;
  std::uint32_t thread;
  std::array<char, 96> name;

  bool operator==(const Slot&) const = default;
};
static_assert(sizeof(Slot) == 128);

core::Refusal unreadable(const std::string& reason) {
  return {core::Refusal::Code::wrong_state, "the daemon cannot read the stall guards: " + reason};
}

}  // namespace

common::Fd open_guard_table(core::ProcessId process, int fd) {
  const std::string link = fmt::format("/proc/{}/fd/{}", process.pid, fd);
  // It is not really opened until it is known to be no device, pipe or file of someone else's.
  const common::Fd handle{::open(link.c_str(), O_PATH | O_CLOEXEC)};
  if (!handle) throw unreadable(link + ": " + common::error_text(errno));
  if (!os::find_process(os::ProcessId{process.pid, process.start_ticks})) {
    throw unreadable("the member's process is gone");
  }
  const std::string own = fmt::format("/proc/self/fd/{}", handle.get());
  std::error_code ignored;
  if (std::filesystem::read_symlink(own, ignored) != "/memfd:tether-guards (deleted)") {
    throw unreadable(fmt::format("descriptor {} is no memfd named tether-guards", fd));
  }
  common::Fd table{::open(own.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  if (!table) throw unreadable(common::error_text(errno));
  return table;
}

std::vector<core::Guard> read_guards(const common::Fd& table) {
  std::vector<Slot> slots(kSlots);
  const ssize_t size = ::pread(table.get(), slots.data(), kSlots * sizeof(Slot), 0);
  std::vector<core::Guard> armed;
  for (std::size_t i = 0; i < std::max<ssize_t>(size, 0) / sizeof(Slot); ++i) {
    const Slot& slot = slots[i];
    if (slot.deadline == 0) continue;
    // One that changes under our eyes has just been armed, and the next reading is in time for it.
    Slot again{};
    if (::pread(table.get(), &again, sizeof again, static_cast<off_t>(i * sizeof again)) < 0 ||
        again != slot) {
      continue;
    }
    armed.push_back({.serial = slot.serial,
                     .name = {slot.name.data(), ::strnlen(slot.name.data(), slot.name.size())},
                     .deadline = core::Time{core::Duration{slot.deadline}},
                     .duration = std::clamp(core::Duration{slot.duration}, core::Duration{},
                                            common::kLongestDuration),
                     .only_warns = (slot.flags & kOnlyWarns) != 0});
  }
  return armed;
}

}  // namespace tether::runtime
