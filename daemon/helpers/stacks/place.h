// Where a task is, going by its stacks. Pure.
#pragma once

#include "daemon/core/rules/stack_comparison.h"
#include "daemon/helpers/stacks/model.h"

namespace tether::stacks {

using core::Place;
using core::Waiting;

Place place_of(const Task& task);

bool is_c_library(const Frame& frame);

}  // namespace tether::stacks
