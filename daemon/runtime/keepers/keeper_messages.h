// Turns the core's effects into messages for keepers, and keepers' reports into the core's events.
#pragma once

#include <cstdint>

#include "common/diagnosis/diagnoser.h"
#include "daemon/core/model/effects.h"
#include "daemon/core/model/events.h"
#include "daemon/keeper/formats/keeper.pb.h"
#include "daemon/runtime/home/layout.h"
#include "daemon/runtime/keepers/cgroups.h"

namespace tether::runtime {

keeper::Launch to_message(const core::Launch& launch, const Layout& layout, const Cgroups& cgroups,
                          std::uint64_t log_limit);
keeper::Command to_message(const core::Stop& stop);
keeper::Command to_message(const core::SendSignal& signal);

core::AttemptReport to_event(const core::AttemptKey& key, const keeper::Report& report,
                             const diagnosis::Diagnoser& diagnoser);

}  // namespace tether::runtime
