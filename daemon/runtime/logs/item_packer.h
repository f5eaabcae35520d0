#pragma once

#include <map>
#include <vector>

#include "daemon/keeper/formats/log_pack.h"
#include "daemon/runtime/supervisor.h"

namespace tether::runtime {

// Removes the files of a batch's items soon after they have ended, and keeps their short logs in
// the group's pack. An item that a daemon's death lets slip keeps its files, which does no harm.
class ItemPacker {
 public:
  // Make it after the supervisor has recovered. Until then, reports are not stored as they come.
  explicit ItemPacker(Supervisor& supervisor);

 private:
  void on_gone(const core::AttemptKey& key, std::uint64_t disk_bytes);
  void pack();

  Supervisor& supervisor_;
  std::map<core::GroupId, std::vector<keeper::EndedItem>> waiting_;
  Timer timer_;
  Hold watch_;
};

}  // namespace tether::runtime
