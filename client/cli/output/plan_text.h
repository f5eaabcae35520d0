#pragma once

#include <string>

#include "tether/revision.h"

namespace tether::cli {

// A line for each change.
std::string plan_text(const Plan& plan);

}  // namespace tether::cli
