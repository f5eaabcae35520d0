// The output of a group on all its nodes. The others' comes first and has a limit. This node's has
// none, so it is streamed, and theirs is fitted in by time.

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "server/nodes/asking.h"
#include "server/nodes/inner_call.h"
#include "server/nodes/own_answer.h"
#include "server/nodes/views.h"

namespace tether::server {
namespace {

using Chunks = std::deque<v1::LogChunk>;

// The other nodes' output goes to the client in messages of about this size.
constexpr std::size_t kMergedBatchBytes = 1 << 20;

// Orders chunks by time or, if each task's output is to be in one piece, by rank.
struct ChunkOrder {
  bool by_rank = false;

  bool is_earlier(const v1::LogChunk& a, const v1::LogChunk& b) const {
    if (by_rank) return a.cursor().task_index() < b.cursor().task_index();
    return std::pair{a.time().seconds(), a.time().nanos()} <
           std::pair{b.time().seconds(), b.time().nanos()};
  }
  // Whether `a` begins later than `b`.
  bool operator()(const Chunks& a, const Chunks& b) const {
    return is_earlier(b.front(), a.front());
  }
};

// Each node's chunks keep their order, even if its clock has been set back.
class MergedLogs : public std::enable_shared_from_this<MergedLogs> {
 public:
  MergedLogs(ReadLogsCall& call, core::GroupId id)
      : call_(call), id_(id), order_{call.request.grouping() != v1::LOG_GROUPING_UNSPECIFIED} {}

  void add(NodeReply& reply) {
    task_count_ += reply.ranks;
    if (reply.is_own) return;
    auto part = reply.read<v1::ReadLogsResponse>();
    if (!part) return;
    for (const std::string& notice : part->notices()) call_.response.add_notices(reply.say(notice));
    call_.response.mutable_hints()->MergeFrom(part->hints());
    Chunks chunks;
    for (v1::LogChunk& chunk : *part->mutable_chunks()) chunks.push_back(std::move(chunk));
    if (!chunks.empty()) others_.push_back(std::move(chunks));
    std::ranges::make_heap(others_, order_);
  }

  void set_task_count(std::uint32_t count) { task_count_ = count; }

  // Sends a message of this node's, with what the others have written before. An empty `then` means
  // that it is the last.
  void send(v1::ReadLogsResponse own, runtime::Action then) {
    for (v1::LogChunk& chunk : *own.mutable_chunks()) own_.push_back(std::move(chunk));
    call_.response.mutable_hints()->MergeFrom(own.hints());
    then_ = std::move(then);
    send_more();
  }

 private:
  bool has_more() const { return !own_.empty() || (!then_ && !others_.empty()); }

  v1::LogChunk take_earliest() {
    const bool is_own =
        others_.empty() || (!own_.empty() && !order_.is_earlier(others_[0].front(), own_.front()));
    if (!is_own) std::ranges::pop_heap(others_, order_);
    Chunks& from = is_own ? own_ : others_.back();
    v1::LogChunk chunk = std::move(from.front());
    from.pop_front();
    if (is_own) return chunk;
    if (from.empty()) {
      others_.pop_back();
    } else {
      std::ranges::push_heap(others_, order_);
    }
    return chunk;
  }

  void send_more() {
    v1::ReadLogsResponse& response = call_.response;
    response.set_id(number(id_));
    response.set_task_count(task_count_);
    response.set_is_grouped(order_.by_rank);
    for (std::size_t size = 0; has_more() && size < kMergedBatchBytes;)
      size += (*response.add_chunks() = take_earliest()).ByteSizeLong();
    if (has_more()) return call_.write([self = shared_from_this()] { self->send_more(); });
    then_ ? call_.write(std::exchange(then_, nullptr)) : call_.finish();
  }

  ReadLogsCall& call_;
  core::GroupId id_;
  ChunkOrder order_;
  std::uint32_t task_count_ = 0;
  Chunks own_;
  std::vector<Chunks> others_;  // A heap, with the one that begins first on top. None is empty.
  runtime::Action then_;
};

}  // namespace

void serve_all_nodes(const Daemon& daemon, ReadLogsCall& call, const core::Group& group,
                     const std::string& task) {
  if (call.request.grouping() != v1::LOG_GROUPING_UNSPECIFIED) {
    call.request.set_grouping(v1::LOG_GROUPING_IN_ORDER);
  }
  const auto merged = std::make_shared<MergedLogs>(call, group.id());
  const auto own = std::make_shared<InnerCall<v1::ReadLogsRequest, v1::ReadLogsResponse>>();
  own->caller = call.caller;
  own->request = call.request;
  aim_here(own->request, group, task);
  const auto send = [merged, first_rank = group.first_rank()](v1::ReadLogsResponse response,
                                                              runtime::Action then) {
    use_global_ranks(response, first_rank);
    merged->send(std::move(response), std::move(then));
  };
  own->on_write = call.guard(send);
  own->on_done = call.guard(
      [send, &call](v1::ReadLogsResponse response, const std::optional<core::Refusal>& refusal) {
        refusal ? call.refuse(*refusal) : send(std::move(response), nullptr);
      });

  const bool is_one_rank = node_of(group, task).has_value();
  const auto on_replies = [&daemon, &call, merged, own,
                           is_one_rank](std::vector<NodeReply> replies) {
    for (NodeReply& reply : replies) merged->add(reply);
    if (is_one_rank) merged->set_task_count(1);
    require_an_answer(replies);
    for (std::string& error : errors_in(replies)) call.response.add_notices(std::move(error));
    if (std::ranges::none_of(replies, &NodeReply::is_own)) return merged->send({}, nullptr);
    call.keep(own->start(daemon));
  };
  // The nodes restart together, so the hints of one will do.
  if (!is_one_rank) call.request.clear_hints();
  ask_nodes(daemon, call, group,
            {.kind = nodes::Question::READ_LOGS,
             .bytes = call.request.SerializeAsString(),
             .task = task,
             .skips_own_node = true},
            on_replies);
}

void say_what_is_followed(ReadLogsCall& call, const core::Group& group, const std::string& task) {
  const core::Roster& roster = *group.roster();
  const std::optional<std::uint32_t> node = node_of(group, task);
  if (node && *node != roster.node_rank) {
    throw core::Refusal{
        core::Refusal::Code::wrong_state,
        fmt::format("{} runs on {}, and can be followed only there; without --follow, any node "
                    "shows what it has written",
                    task, roster.nodes[*node].host)};
  }
  if (!node && roster.nodes.size() > 1)
    call.response.add_notices(
        "only this node's ranks are followed; without --follow, all are shown");
}

}  // namespace tether::server
