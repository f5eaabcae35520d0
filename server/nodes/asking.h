// Puts one request to the nodes of a group that has a roster, and gathers their replies.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/nodes/question.pb.h"
#include "server/rpc/exchange.h"

namespace tether::server {

struct NodeReply {
  std::string host;
  std::uint32_t first_rank = 0;
  std::uint32_t ranks = 0;
  bool is_own = false;
  std::string response;
  std::string error;  // Why there is no response.
  bool is_wrong_state = false;

  // "gpu3 (ranks 16 to 23): TEXT".
  std::string say(const std::string& text) const;

  // Nothing if there is an error, which it is too if the response cannot be read.
  template <typename Response>
  std::optional<Response> read() {
    if (!error.empty()) return std::nullopt;
    if (Response message; message.ParseFromString(response)) return message;
    error = "its answer cannot be read";
    return std::nullopt;
  }
};

struct NodeRequest {
  nodes::Question::Kind kind = nodes::Question::UNKNOWN;
  std::string bytes;
  std::string task;             // If it names one rank, only that rank's node is asked.
  core::Duration takes{};       // How long the work is known to take.
  bool skips_own_node = false;  // Its reply is then there, and empty.
};

// The node rank of the one node that has `task`. Nothing if all have it, or it is empty. Throws
// core::Refusal if none has.
std::optional<std::uint32_t> node_of(const core::Group& group, const std::string& task);

// `done` gets a reply for each node that was concerned, by node rank. It is guarded by the call.
void ask_nodes(const Daemon& daemon, runtime::Call& call, const core::Group& group,
               const NodeRequest& request, std::function<void(std::vector<NodeReply>)> done);

// A sentence for each error, which names the first few nodes that have it.
std::vector<std::string> errors_in(const std::vector<NodeReply>& replies);

// Throws core::Refusal, with the first error, if every reply has one.
void require_an_answer(const std::vector<NodeReply>& replies);

}  // namespace tether::server
