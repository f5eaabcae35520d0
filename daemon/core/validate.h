// Checks on what clients send. Each throws Refusal, naming the field.
#pragma once

#include <optional>
#include <string>

#include "daemon/core/group.h"
#include "daemon/core/settings.h"

namespace tether::core {

void validate(const GroupSpec& spec);

// That `task` is well formed, and that `group` has room for it and for its name.
void validate(const TaskSpec& task, const Group& group, const Limits& limits);

void validate_duration(const std::string& field, std::optional<Duration> duration);
void validate_signal(const std::string& field, int signal);
void validate_text(const std::string& field, const std::string& text, std::size_t limit);

// Whether a task of this spec would be taken for one that `group` has.
bool name_is_taken(const TaskSpec& task, const Group& group);

}  // namespace tether::core
