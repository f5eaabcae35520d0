#pragma once

#include "common/os/socket.h"
#include "daemon/keeper/formats/keeper.pb.h"

namespace tether::keeper {

// Answers the message if it is a TraceRequest, and returns whether it was one. Only the task's
// owner is answered, only about the task's processes, and only about those that nothing but Yama
// keeps the owner from tracing.
bool serve_trace_request(const os::Message& message, const Launch& launch);

}  // namespace tether::keeper
