// Reading a member's stall guards. proto/tether/v1/members.proto gives the layout.
#pragma once

#include <vector>

#include "common/fd.h"
#include "daemon/core/model/member.h"

namespace tether::runtime {

// Opens the table that this process has under that descriptor. Throws core::Refusal.
common::Fd open_guard_table(core::ProcessId process, int fd);

// The table is read, not mapped, so its owner can do nothing to it that would harm the daemon.
std::vector<core::Guard> read_guards(const common::Fd& table);

}  // namespace tether::runtime
