// Reading what tether-stacks and tether-profile print, for a caller that has run them itself.
#pragma once

#include <string>

#include "tether/profile.h"
#include "tether/stacks.h"

namespace tether::detail {

// Each takes the message of that name in proto3's JSON, and throws Error.
Stacks parse_stacks(const std::string& json);
Profile parse_profile(const std::string& json);

}  // namespace tether::detail
