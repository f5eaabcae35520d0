// Writes a group's notes: what users should know about its end, and its cause does not tell.
#pragma once

#include "daemon/core/lifecycle/state.h"

namespace tether::core {

// For a task whose processes are gone. `symptom` is that of all its output.
void note_crash_while_stopping(State& state, Group& group, TaskIndex task, const Symptom& symptom);

// For a group that has ended for good: how many attempts it took, and whether they failed alike.
void note_attempts(Group& group);

// For the same: whether the input of its batch was cut off. If that had an error, and nothing else
// has failed, that becomes the cause.
void note_input(Group& group);

}  // namespace tether::core
