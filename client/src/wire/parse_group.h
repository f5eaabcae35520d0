#pragma once

#include <string>

#include "tether/status.h"

namespace tether::detail {

// From the bytes of a tether.v1.Group. Throws Error.
GroupStatus parse_group(const std::string& bytes);

}  // namespace tether::detail
