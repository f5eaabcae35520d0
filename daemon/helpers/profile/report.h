#pragma once

#include <string>
#include <vector>

#include "daemon/helpers/profile/straggler.h"

namespace tether::profile {

// A tether.v1.Profile in proto3's JSON, on one line. To stay within a few megabytes, it puts each
// rank's rarest stacks together as one that has no frames.
std::string to_json(const std::vector<Rank>& ranks, const Verdict& verdict,
                    Clock::duration duration, const StackTable& table);

}  // namespace tether::profile
