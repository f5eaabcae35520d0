#pragma once

#include <string>
#include <vector>

#include "daemon/helpers/profile/straggler.h"

namespace tether::profile {

// The straggler's summary. If it waits for workers, such as those of a PyTorch DataLoader, its own
// line says little. This then takes the workers' stacks a few times, and gives their line.
std::string summary_with_workers(const Straggler& straggler, const std::vector<Rank>& ranks,
                                 const StackTable& table);

}  // namespace tether::profile
