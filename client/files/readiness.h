// A task's `ready` and `live` tables.
#pragma once

#include "client/files/value.h"
#include "tether/spec.h"

namespace tether::files {

// Both throw FileError.
Readiness read_readiness(const Value& table);
Liveness read_liveness(const Value& table);

}  // namespace tether::files
