// What the configuration's commands `on_end` and `on_stuck` have in common. Each runs under a
// keeper, as the daemon's user, with a group's JSON as its input.
#pragma once

#include <string>
#include <vector>

#include "daemon/runtime/supervisor.h"

namespace tether::server {

// The file appears whole or not at all. It waits for the disk, and throws std::system_error.
void write_description(const runtime::Layout& layout, const std::string& path,
                       const std::string& bytes);
// The bytes for that file.
std::string description_of(const core::Group& group);

// Starts the command, or finds it if it was started before. An empty one is never started.
void launch_hook(runtime::Supervisor& supervisor, const core::AttemptKey& key,
                 const std::string& description, const std::vector<std::string>& command);

// Holds the command to its time limit, and logs its failure. True once it has ended.
bool follow_hook(runtime::Supervisor& supervisor, std::string_view name,
                 const core::AttemptReport& report);

void warn_of_hook(std::string_view name, core::GroupId id, const std::string& problem);

}  // namespace tether::server
