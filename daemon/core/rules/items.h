// The items of a batch: their limits, and what each of them runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/core/model/group.h"
#include "daemon/core/model/settings.h"

namespace tether::core {

// That `items` can be run with the command of `spec`. `before` items come ahead of them. Throws
// Refusal.
void validate_items(const TaskSpec& spec, const std::vector<std::string>& items,
                    std::size_t before);
// The same for items that are to be added to a group's batch, and that it has room for their bytes.
void validate_added_items(const Group& group, const std::vector<std::string>& items);

// For a task that is about to start: the lowest number from 1 that no other item of its batch has.
// Nothing unless its command has {%}.
std::optional<std::uint32_t> free_slot(const Group& group, TaskIndex task);

std::vector<std::string> item_argv(const Settings& settings, const Group& group, TaskIndex task);

}  // namespace tether::core
