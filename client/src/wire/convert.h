// Between the library's types and the wire's.
#pragma once

#include <string>
#include <string_view>

#include "tether/logs.h"
#include "tether/spec.h"
#include "tether/status.h"
#include "tether/v1/service.pb.h"

namespace tether::detail {

// `text`, for a field that must be UTF-8. Throws if it is not; `what` names it then.
std::string checked_text(std::string_view text, std::string_view what);

std::string random_request_id();

google::protobuf::Duration to_wire(Duration duration);
v1::TerminalSize to_wire(TerminalSize size);
v1::Surroundings to_wire(const Surroundings& surroundings);
v1::TaskSpec to_wire(const TaskSpec& task);
// Makes its path absolute, and resolves the symbolic links before the last part.
v1::ResourceSpec to_wire(const Cleanup& cleanup);
// Makes log_dir absolute.
v1::GroupSpec to_wire(const GroupSpec& group);

Time from_wire(const google::protobuf::Timestamp& time);
Duration from_wire(const google::protobuf::Duration& duration);
Cause from_wire(const v1::Cause& cause);
ResourceStatus from_wire(const v1::Resource& resource);
TaskCounts from_wire(const v1::TaskCounts& counts);
TaskStatus from_wire(const v1::Task& task);
GroupStatus from_wire(const v1::Group& group);
GroupStatus summary_from_wire(const v1::Group& group);
LogChunk from_wire(v1::LogChunk&& chunk);
Event from_wire(const v1::Event& event);
DaemonStatus from_wire(const v1::GetDaemonResponse& daemon);

}  // namespace tether::detail
