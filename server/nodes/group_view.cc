// The status of a group on all its nodes, and signals to them.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "daemon/core/rules/validate.h"
#include "server/nodes/asking.h"
#include "server/nodes/views.h"

namespace tether::server {
namespace {

void add_counts(const v1::TaskCounts& more, v1::TaskCounts& sum) {
  sum.set_total(sum.total() + more.total());
  sum.set_pending(sum.pending() + more.pending());
  sum.set_running(sum.running() + more.running());
  sum.set_succeeded(sum.succeeded() + more.succeeded());
  sum.set_failed(sum.failed() + more.failed());
  sum.set_interrupted(sum.interrupted() + more.interrupted());
  sum.set_skipped(sum.skipped() + more.skipped());
}

void add_other_part(const NodeReply& reply, const v1::Group& part, v1::Group& whole) {
  add_counts(part.counts(), *whole.mutable_counts());
  whole.set_stragglers(whole.stragglers() + part.stragglers());
  whole.set_dropped_bytes(whole.dropped_bytes() + part.dropped_bytes());
  whole.set_stored_stacks(std::max(whole.stored_stacks(), part.stored_stacks()));
  for (const v1::Resource& resource : part.resources()) {
    if (resource.error().empty()) continue;
    whole.add_notes(
        reply.say(fmt::format("the clean-up of {} failed: {}", resource.name(), resource.error())));
  }
}

v1::Group whole_status(std::vector<NodeReply> replies) {
  NodeReply& own = *std::ranges::find_if(replies, &NodeReply::is_own);
  const auto own_part = own.read<v1::GetGroupResponse>();
  if (!own_part) throw core::Refusal{core::Refusal::Code::wrong_state, own.error};
  v1::Group whole = own_part->group();
  whole.clear_tasks();
  for (NodeReply& reply : replies) {
    auto part = reply.read<v1::GetGroupResponse>();
    v1::Node& node = *whole.add_nodes();
    node.set_host(reply.host);
    node.set_first_rank(reply.first_rank);
    node.set_ranks(reply.ranks);
    node.set_error(reply.error);
    if (!part) continue;
    node.set_state(part->group().state());
    if (!reply.is_own) add_other_part(reply, part->group(), whole);
    for (v1::Task& task : *part->mutable_group()->mutable_tasks()) {
      task.set_host(reply.host);
      task.set_index(reply.first_rank + task.index());
      *whole.add_tasks() = std::move(task);
    }
  }
  return whole;
}

// A node whose tasks have all ended has nothing to signal, which is no error if another has.
void check_delivery(const std::vector<NodeReply>& replies) {
  std::vector<NodeReply> missed;
  std::ranges::copy_if(replies, std::back_inserter(missed), [](const NodeReply& reply) {
    return !reply.error.empty() && !reply.is_wrong_state;
  });
  if (missed.empty()) return require_an_answer(replies);
  throw core::Refusal{core::Refusal::Code::wrong_state,
                      fmt::format("the signal may have missed {} of {} nodes: {}", missed.size(),
                                  replies.size(), fmt::join(errors_in(missed), "; "))};
}

}  // namespace

void serve_all_nodes(const Daemon& daemon, GetGroupCall& call, const core::Group& group) {
  call.request.clear_page_size();
  call.request.clear_page_token();
  ask_nodes(daemon, call, group, {nodes::Question::GET_GROUP, call.request.SerializeAsString()},
            [&call](std::vector<NodeReply> replies) {
              *call.response.mutable_group() = whole_status(std::move(replies));
              call.finish();
            });
}

void serve_all_nodes(const Daemon& daemon, SignalCall& call, const core::Group& group,
                     const std::string& task) {
  core::validate_signal("signal", call.request.signal());
  call.response.set_id(number(group.id()));
  ask_nodes(daemon, call, group, {nodes::Question::SIGNAL, call.request.SerializeAsString(), task},
            [&call](const std::vector<NodeReply>& replies) {
              check_delivery(replies);
              call.finish();
            });
}

}  // namespace tether::server
