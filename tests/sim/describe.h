// Words for a trace. An event or an effect that has none of its own shows as its type's name.
#pragma once

#include <string>

#include "daemon/core/model/effects.h"
#include "daemon/core/model/events.h"

namespace tether::sim {

std::string describe(core::GroupId group);
std::string describe(const core::AttemptKey& key);
std::string describe(const core::AttemptReport& report);
std::string describe(const core::Group& group);
std::string describe_event(const core::Event& event);
std::string describe_effect(const core::Effect& effect);

}  // namespace tether::sim
