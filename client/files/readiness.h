// A task's `ready` table.
#pragma once

#include "client/files/value.h"
#include "tether/spec.h"

namespace tether::files {

// Throws FileError.
Readiness read_readiness(const Value& table);

}  // namespace tether::files
