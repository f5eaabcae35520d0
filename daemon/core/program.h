// Works out exactly what a keeper is to run.
#pragma once

#include <string>

#include "daemon/core/effects.h"
#include "daemon/core/group.h"
#include "daemon/core/settings.h"

namespace tether::core {

Program task_program(const Settings& settings, const Group& group, TaskIndex task);
Program cleanup_program(const Settings& settings, const Group& group, const Resource& resource);
Program report_program(const Settings& settings, const Group& group);

std::string scratch_folder(const Settings& settings, GroupId group);

}  // namespace tether::core
