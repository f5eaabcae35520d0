#include "daemon/runtime/logs/item_packer.h"

namespace tether::runtime {
namespace {

// Items that end within this time are packed together. By then their followers have read them.
constexpr auto kPackDelay = std::chrono::milliseconds{250};

}  // namespace

ItemPacker::ItemPacker(Supervisor& supervisor)
    : supervisor_(supervisor),
      timer_(supervisor.loop()),
      watch_(supervisor.keepers().watch_logs([this](const LogSize& log) {
        if (log.is_final) on_gone(log.key, log.disk_bytes);
      })) {}

void ItemPacker::on_gone(const core::AttemptKey& key, std::uint64_t disk_bytes) {
  if (key.role != core::Role::task || key.attempt != 1 || disk_bytes > keeper::kLargestPackedLog)
    return;
  const core::Group* group = supervisor_.core().find(key.group);
  if (group == nullptr || !group->spec_of(static_cast<core::TaskIndex>(key.index)).is_batch())
    return;
  waiting_[key.group].push_back({key.index, Layout::record_name(key), disk_bytes});
  if (!timer_.due()) timer_.start(kPackDelay, [this] { pack(); });
}

void ItemPacker::pack() {
  // Until the store has an item's end, only its record keeps a new daemon from running it again.
  supervisor_.journal().when_stored([&supervisor = supervisor_,
                                     ended = std::exchange(waiting_, {})] {
    for (const auto& [id, items] : ended) {
      supervisor.history().deleter().post([folder = supervisor.layout().group_folder(id),
                                           items = items] { keeper::pack_logs(folder, items); });
    }
  });
}

}  // namespace tether::runtime
