// The RPCs that have `all_nodes`, for a group with a roster that the caller may use. Each asks the
// nodes, and makes one response of their replies.
#pragma once

#include <string>

#include "server/rpc/handlers.h"

namespace tether::server {

// group_view.cc
void serve_all_nodes(const Daemon& daemon, GetGroupCall& call, const core::Group& group);
void serve_all_nodes(const Daemon& daemon, SignalCall& call, const core::Group& group,
                     const std::string& task);

// log_view.cc
void serve_all_nodes(const Daemon& daemon, ReadLogsCall& call, const core::Group& group,
                     const std::string& task);
// Only this node's output can be followed. This adds a notice of that, or throws core::Refusal.
void say_what_is_followed(ReadLogsCall& call, const core::Group& group, const std::string& task);

// sample_view.cc
void serve_all_nodes(const Daemon& daemon, TakeStacksCall& call, const core::Group& group,
                     const std::string& task);
void serve_all_nodes(const Daemon& daemon, GetStacksCall& call, const core::Group& group);
void serve_all_nodes(const Daemon& daemon, TakeProfileCall& call, const core::Group& group,
                     const std::string& task, core::Duration duration);

}  // namespace tether::server
