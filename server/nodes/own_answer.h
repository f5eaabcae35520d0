// Answers a question about one group, with the handlers of this node.
#pragma once

#include <functional>

#include "server/nodes/question.pb.h"
#include "server/rpc/handlers.h"

namespace tether::server {

// Calls `done` once, perhaps at once, with a response of at most `largest` bytes or a refusal. To
// let go of the result ends the work. A question can concern nothing but `group`.
runtime::Hold answer_here(const Daemon& daemon, const core::Group& group,
                          const nodes::Question& question, std::size_t largest,
                          std::function<void(nodes::Answer)> done);

// Between nodes, the index of a task is its global rank. The first of these makes a request fit for
// this node's handler, and the second a response fit for the others.
void aim_here(v1::ReadLogsRequest& request, const core::Group& group, const std::string& task);
void use_global_ranks(v1::ReadLogsResponse& response, std::uint32_t first_rank);

}  // namespace tether::server
