// The streaming calls, which go on from where they were when the daemon comes back.
#pragma once

#include <optional>
#include <string>

#include "tether/logs.h"

namespace tether::detail {

class Connection;

// `target` begins with `group`, in decimal.
std::optional<GroupStatus> read_logs(Connection& connection, GroupId group,
                                     const std::string& target, bool all_nodes,
                                     const LogOptions& options, const LogHandler& handler);

void read_events(Connection& connection, std::optional<GroupId> group, const EventOptions& options,
                 const EventHandler& handler);

}  // namespace tether::detail
