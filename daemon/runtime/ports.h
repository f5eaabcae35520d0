#pragma once

#include "daemon/core/core.h"

namespace tether::runtime {

// Finds TCP ports that are free now, and that no live group has been given.
core::PortsAllocated allocate_ports(const core::AllocatePorts& request, const core::Core& core);

}  // namespace tether::runtime
