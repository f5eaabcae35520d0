// An exception that nobody catches ends the process without running any destructor, and so without
// Member::leave(). That is common during a stop, since Stopped is an exception.
#pragma once

#include <memory>

namespace tether::detail {

class Membership;

// Has std::terminate wait for the callbacks that a stop of this member has claimed, before it goes
// on to the handler that was set before.
void finish_callbacks_on_terminate(const std::shared_ptr<Membership>& membership);

}  // namespace tether::detail
