// Telling the culprit from its victims. docs/root-cause.md gives the rules and their reasons.
//
// All of these are pure, and are for a group whose outcome a task's own failure has decided: one
// with a GroupAttempt::deciding_task. Those that look at all tasks are called a few times an
// attempt.
#pragma once

#include <vector>

#include "daemon/core/model/group.h"

namespace tether::core {

// The rank of a cause that names this task. `printed` is the one that its output names, which for a
// replica counts only if a launcher has started ranks in it.
std::optional<std::uint32_t> blamed_rank(const Group& group, TaskIndex task,
                                         std::optional<std::uint32_t> printed);

// The failure that best explains the group's end, on the evidence so far.
Cause rank_failures(const Group& group);

// Whether the deciding failure is a victim's, and nothing yet explains it.
bool awaits_culprit(const Group& group);

// Whether this task exited with 0, unasked, while the victims still needed it.
bool left_too_early(const Group& group, TaskIndex task);

// The living tasks that the victims may have been waiting for.
std::vector<TaskIndex> stuck_suspects(const Group& group);

inline bool may_wait_for_peer(Victim victim) {
  return victim == Victim::cut_off || victim == Victim::waited;
}

// The only suspect, or the one whose stacks are odd.
std::optional<TaskIndex> stuck_among(const std::vector<TaskIndex>& suspects,
                                     std::optional<TaskIndex> odd);

}  // namespace tether::core
