#pragma once

#include <string>

#include "tether/client.h"

namespace tether::cli {

// Throws Error if there is no such queue, and names one that may have been meant.
QueueStatus known_queue(const Client& client, const std::string& name);

}  // namespace tether::cli
