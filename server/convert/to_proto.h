// From the core's types to what clients get.
#pragma once

#include <string>

#include "daemon/core/model/changes.h"
#include "daemon/core/model/group.h"
#include "tether/v1/status.pb.h"

namespace tether::server {

inline constexpr core::TaskIndex kLargestTaskPage = 1000;

void to_proto(core::WallTime time, google::protobuf::Timestamp& message);
void to_proto(core::Duration duration, google::protobuf::Duration& message);
void to_proto(const core::Cause& cause, v1::Cause& message);
void to_proto(const core::TaskCounts& counts, v1::TaskCounts& message);
void to_proto(const core::Resource& resource, v1::Resource& message);
void to_proto(const core::LoggedEvent& event, v1::Event& message);

// Without tasks and resources.
void to_proto(const core::GroupRun& run, v1::Group& message);

struct TaskPage {
  core::TaskIndex first = 0;
  core::TaskIndex size = kLargestTaskPage;
  bool troubled_only = false;
  bool with_retried = false;
};

// With a page of its tasks, none from `end` on. Returns the token of the next page, if there is
// one.
std::string to_proto(const core::Group& group, v1::Group& message, TaskPage page = {},
                     core::TaskIndex end = UINT32_MAX);

}  // namespace tether::server
