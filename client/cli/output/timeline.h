#pragma once

#include <string>
#include <vector>

#include "tether/status.h"

namespace tether::cli {

// A group's events in a dozen indented lines at most. Tasks that did the same share a line, and
// routine events give way to failures.
std::string timeline(const std::vector<Event>& events, Time start);

}  // namespace tether::cli
