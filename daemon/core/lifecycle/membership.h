// What a member's coming and going does to its group.
#pragma once

#include "daemon/core/lifecycle/state.h"

namespace tether::core {

// The caller has checked that there is room for it.
MemberId add_member(State& state, Group& group, Member member);

}  // namespace tether::core
