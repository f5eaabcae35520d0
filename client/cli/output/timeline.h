#pragma once

#include <string>
#include <vector>

#include "tether/status.h"

namespace tether::cli {

// A group's events in a dozen indented lines at most. Tasks that did the same share a line, and
// routine events give way to failures.
// With `has_gap`, some events from the middle are missing.
std::string timeline(const std::vector<Event>& events, Time start, bool has_gap = false);

}  // namespace tether::cli
