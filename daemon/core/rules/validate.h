// Checks on what clients send. Each throws Refusal, naming the field.
#pragma once

#include <optional>
#include <string>

#include "daemon/core/model/group.h"
#include "daemon/core/model/settings.h"

namespace tether::core {

inline constexpr std::size_t kLongestName = 128;
inline constexpr std::size_t kLongestReason = 4096;
// Linux's own limits on one argument or variable, and on all of them together.
inline constexpr std::size_t kLongestArgument = (128 << 10) - 1;
inline constexpr std::size_t kLongestCommand = 6 << 20;

void validate(const GroupSpec& spec);
void validate(const std::string& field, const Surroundings& surroundings);
// `surroundings` are those of whoever registers it.
void validate(const ResourceSpec& resource, const Surroundings& surroundings);

// That `task` is well formed, and that `group` has room for it and for its name.
void validate(const TaskSpec& task, const Group& group, const Settings& settings);
// That `group` may have so many more tasks.
void validate_room(std::uint64_t more, const Group& group, const Limits& limits);
// That `group` has all that `task` comes after.
void validate_after(const TaskSpec& task, const Group& group);
void validate_acyclic(const Group& group);
// Refuses `action` for a group on several nodes, where one node cannot do it alone.
void refuse_if_shared(const Group& group, const std::string& action);

// That an account which has `present` has room for `more`.
void validate_load(const Limits& limits, std::uint32_t account, const Load& present,
                   const Load& more);

void validate_duration(const std::string& field, std::optional<Duration> duration);
void validate_signal(const std::string& field, int signal);
void validate_text(const std::string& field, const std::string& text, std::size_t limit);
// The same, with no control character.
void validate_label(const std::string& field, const std::string& text, std::size_t limit);
// A label of at most kLongestName bytes with no "/".
void validate_name(const std::string& field, const std::string& name);

// Whether a task of this spec would be taken for one that `group` has.
bool name_is_taken(const TaskSpec& task, const Group& group);

}  // namespace tether::core
