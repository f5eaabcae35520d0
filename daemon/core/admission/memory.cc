// Holds tasks back while less memory is free than their group's `min_free_memory`.

#include <fmt/format.h>

#include "common/units.h"
#include "daemon/core/admission/admission.h"

namespace tether::core {
namespace {

constexpr Duration kReadingHolds = std::chrono::milliseconds{100};
constexpr Duration kNextReading = std::chrono::milliseconds{250};
// A task has not yet taken its memory when it starts. For this long it counts as if it needed all
// of `min_free_memory`, or else one reading would let any number start.
constexpr Duration kTimeToAllocate = std::chrono::seconds{2};

}  // namespace

bool Admission::claim_memory(const Group& group, TaskIndex task) {
  const std::uint64_t wanted = group.spec.min_free_memory;
  // Replicas are of use only together, so they follow their first.
  if (wanted == 0 || (group.spec_of(task).replicas > 0 && group.replica_of(task) > 0)) return true;
  MemoryWait& wait = group.memory.edit();
  const Time now = context_.time();
  if (!wait.read_at || now - *wait.read_at > kReadingHolds) {
    if (!std::exchange(wait.is_reading, true)) context_.emit(ReadMemory{group.id()});
    return false;
  }
  std::erase_if(wait.new_tasks, [&](const auto& started) {
    return now - started.second >= kTimeToAllocate || !group.active.contains(started.first);
  });
  wait.is_short = wait.available / (wait.new_tasks.size() + 1) < wanted;
  if (!wait.is_short) {
    wait.new_tasks[task] = now;
    return true;
  }
  context_.set_timer({group.id(), TimerKind::memory}, now + kNextReading);
  if (wait.available < wanted && !std::exchange(wait.has_told, true)) {
    context_.notice(
        group, fmt::format("{} waits for {} of free memory; there is {}", group.task_name(task),
                           common::format_size(wanted), common::format_size(wait.available)));
  }
  return false;
}

std::optional<Failure> Admission::on_memory_read(const MemoryRead& read) {
  const Group* group = groups_.find(read.group);
  if (group == nullptr) return std::nullopt;
  MemoryWait& wait = group->memory.edit();
  wait.is_reading = false;
  wait.read_at = context_.time();
  wait.available = read.available;
  context_.revisit(*group);
  if (read.total >= group->spec.min_free_memory || !group->is_going()) return std::nullopt;
  const std::string reason = read.total == 0
                                 ? "/proc/meminfo does not tell how much there is"
                                 : "there is " + common::format_size(read.total) + " in all";
  return Failure{
      .group = read.group,
      .cause = {.kind = CauseKind::spawn,
                .exit_code = 126,
                .message = fmt::format("its tasks wait for {} of free memory, and {}",
                                       common::format_size(group->spec.min_free_memory), reason)},
      .at = context_.time()};
}

}  // namespace tether::core
