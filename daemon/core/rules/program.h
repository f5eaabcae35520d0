// Works out exactly what a keeper is to run.
#pragma once

#include <string>

#include "daemon/core/model/effects.h"
#include "daemon/core/model/group.h"
#include "daemon/core/model/settings.h"

namespace tether::core {

// One of tether's own programs, which needs nothing from the user's surroundings.
Program own_program(const Settings& settings, const Group& group, std::vector<std::string> argv);

Program task_program(const Settings& settings, const Group& group, TaskIndex task);
// The group's surroundings and ports, with the folder and the variables that all of `specs` have.
Surroundings common_surroundings(const Settings& settings, const Group& group,
                                 const std::vector<const TaskSpec*>& specs);
Program cleanup_program(const Settings& settings, const Group& group, const Resource& resource);
Program report_program(const Settings& settings, const Group& group);
// It tests whether the task is ready or, once it is, alive.
Program probe_program(const Settings& settings, const Group& group, TaskIndex task);
// For the group's `served_requests`.
Program stacks_program(const Settings& settings, const Group& group);
// `subjects` is a result of stack_targets().
Program profile_program(const Settings& settings, const Group& group, Duration duration,
                        std::vector<std::string> subjects);

Program sampler_program(const Settings& settings, const Group& group);

// Whether tether-sampler looks at a task. `if_ranks`: only at ranks that a launcher starts in it.
enum class Sampling : std::uint8_t { never, if_ranks, always };
Sampling sampling_of(const Group& group, TaskIndex task);

inline constexpr std::chrono::milliseconds kStackTakingTime{8000};

// The arguments that tell tether-stacks of the processes that these requests concern.
std::vector<std::string> stack_targets(const Group& group,
                                       const std::vector<StackRequest>& requests);

std::string scratch_folder(const Settings& settings, const Group& group);
// These run a private etcd, and remove its files.
Program etcd_program(const Settings& settings, const Group& group);
Program etcd_removal_program(const Settings& settings, const Group& group);

}  // namespace tether::core
