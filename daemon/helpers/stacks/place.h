// Where a task is, going by its stacks. Pure.
#pragma once

#include "daemon/core/rules/stack_comparison.h"
#include "daemon/helpers/stacks/model.h"

namespace tether::stacks {

using core::Place;
using core::Waiting;

Place place_of(const Task& task);
// Its summary alone, if `main` is the one of its processes that speaks for it.
std::string summary_in(const Task& task, const Process& main);

// The processes that do the task's work: not a shell or launcher above them, nor their helpers.
std::vector<const Process*> leading_processes(const Task& task);
// The one of those that speaks for the task. It needs no frames.
const Process& main_process(const Task& task);
// Its main thread, unless that only waits for another thread, which is in a collective.
const Thread& leading_thread(const Process& process);

// Whether it waits for another thread to end, or for a worker's result.
bool waits_for_thread(const Thread& thread);
bool waits_for_worker(const Thread& thread);
// Whether it is in a collective, or waits for a GPU.
bool is_in_collective(const Thread& thread);
bool is_native_collective(const Frame& frame);

// Whether a frame is in the user's code, and not in a library's.
bool is_own_python(const Frame& frame);
bool is_own_native(const Frame& frame);
bool is_c_library(const Frame& frame);

}  // namespace tether::stacks
