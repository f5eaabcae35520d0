// Which of a task's processes must not get the stop signal together with the others.
//
// A trainer that saves on SIGTERM raises an error in the middle of the save if a worker of its data
// loader dies. So those workers wait for the trainer's exit. So does a launcher above the trainer,
// since torchrun and its like pass the signal on to each rank's whole process group.
#pragma once

#include <map>
#include <vector>

#include "common/os/process.h"

namespace tether::keeper {

// For each process that is to wait, those that must have exited first.
using LateSignals = std::map<os::ProcessId, std::vector<os::ProcessId>>;

// `processes` has each parent before its children.
LateSignals find_late_signals(const std::vector<os::Process>& processes, int signal);

}  // namespace tether::keeper
