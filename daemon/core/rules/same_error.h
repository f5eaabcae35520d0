// Whether two failures are one error that has come again.
#pragma once

#include "daemon/core/model/cause.h"

namespace tether::core {

// Compares their kinds, exit codes, signals and messages. It does not matter which task failed, nor
// which numbers, sizes and addresses the messages have.
bool is_same_error(const Cause& a, const Cause& b);

}  // namespace tether::core
