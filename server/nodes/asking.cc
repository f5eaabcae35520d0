#include "server/nodes/asking.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/parse_number.h"
#include "common/text.h"
#include "common/units.h"
#include "daemon/cluster/questions.h"
#include "server/nodes/own_answer.h"

namespace tether::server {
namespace {

// A node must show within the first of these that it lives, and then answer within the second.
constexpr core::Duration kTimeForSignOfLife = std::chrono::seconds{10};
constexpr core::Duration kTimeForWork = std::chrono::minutes{2};
constexpr std::size_t kLongestRefusal = 500;

class Gathering : public std::enable_shared_from_this<Gathering> {
 public:
  using Done = std::function<void(std::vector<NodeReply>)>;

  Gathering(const Daemon& daemon, core::Duration takes, Done done)
      : daemon_(daemon), takes_(takes), done_(std::move(done)), timer_(daemon.supervisor.loop()) {}

  void start(const core::Group& group, const NodeRequest& request) {
    const core::Roster& roster = *group.roster();
    const std::optional<std::uint32_t> only = node_of(group, request.task);
    for (std::uint32_t node = 0; node < roster.nodes.size(); ++node) {
      if (!only || node == *only) add_node(group, node, request.skips_own_node);
    }
    nodes::Question question;
    question.set_kind(request.kind);
    question.set_request(request.bytes);
    question.set_task(request.task);
    const core::NodeId own = roster.self().id;
    question.set_asker(number(own));
    if (only) question.set_node(number(roster.nodes[*only].id));

    if (awaited_.size() > awaited_.count(own)) ask_others(group, question);
    if (!awaited_.contains(own)) return finish_if_complete();
    at_work_.insert(own);
    own_call_ = answer_here(daemon_, group, question, INT32_MAX,
                            [weak = weak_from_this(), own](const nodes::Answer& answer) {
                              if (const auto self = weak.lock()) self->on_answer(own, answer);
                            });
  }

 private:
  void add_node(const core::Group& group, std::uint32_t node, bool skips_own) {
    const core::Roster& roster = *group.roster();
    const core::Roster::Entry& entry = roster.nodes[node];
    const std::uint32_t end =
        node + 1 < roster.nodes.size() ? roster.nodes[node + 1].first_rank : roster.world_size;
    NodeReply reply{.host = common::to_utf8(entry.host),
                    .first_rank = entry.first_rank,
                    .ranks = end - entry.first_rank,
                    .is_own = node == roster.node_rank};
    if (!reply.is_own && group.run.outcome) {
      reply.error = "not shown, since the group has ended; ask on that node";
    } else if (!reply.is_own || !skips_own) {
      awaited_[entry.id] = replies_.size();
    }
    replies_.push_back(std::move(reply));
  }

  void ask_others(const core::Group& group, const nodes::Question& question) {
    const auto on_bytes = [weak = weak_from_this()](core::NodeId node, const std::string& bytes) {
      const auto self = weak.lock();
      if (nodes::Answer answer; self && answer.ParseFromString(bytes))
        self->on_answer(node, answer);
    };
    inquiry_.emplace(daemon_.supervisor.loop(), group, question.SerializeAsString(),
                     cluster::Inquiry::Callbacks{
                         on_bytes, [this](const std::string& error) { etcd_error_ = error; }});
    timer_.start(kTimeForSignOfLife, [this] {
      const auto self = shared_from_this();
      timer_.start(takes_ + kTimeForWork - kTimeForSignOfLife, [this] {
        const auto alive = shared_from_this();
        at_work_.clear();
        give_up(takes_ + kTimeForWork);
      });
      give_up(kTimeForSignOfLife);
    });
  }

  void on_answer(core::NodeId node, const nodes::Answer& answer) {
    const auto found = awaited_.find(node);
    if (found == awaited_.end()) return;
    if (answer.is_pending()) {
      at_work_.insert(node);
      return;
    }
    NodeReply& reply = replies_[found->second];
    reply.response = answer.response();
    reply.error = common::to_utf8(common::shorten(answer.refusal(), kLongestRefusal));
    reply.is_wrong_state = answer.is_wrong_state();
    awaited_.erase(found);
    finish_if_complete();
  }

  // On the nodes that are not known to be at work.
  void give_up(core::Duration waited) {
    const std::string error =
        etcd_error_.empty()
            ? "did not answer within " + common::format_duration(waited)
            : "did not answer, since this node cannot use etcd at " + common::to_utf8(etcd_error_);
    std::erase_if(awaited_, [&](const auto& entry) {
      if (at_work_.contains(entry.first)) return false;
      replies_[entry.second].error = error;
      return true;
    });
    finish_if_complete();
  }

  void finish_if_complete() {
    if (!awaited_.empty() || !done_) return;
    timer_.cancel();
    std::exchange(done_, nullptr)(std::move(replies_));
  }

  const Daemon& daemon_;
  const core::Duration takes_;
  Done done_;
  std::vector<NodeReply> replies_;
  std::map<core::NodeId, std::size_t> awaited_;  // With their places in `replies_`.
  std::set<core::NodeId> at_work_;
  std::string etcd_error_;
  runtime::Timer timer_;
  std::optional<cluster::Inquiry> inquiry_;
  runtime::Hold own_call_;
};

}  // namespace

std::string NodeReply::say(const std::string& text) const {
  return ranks == 1 ? fmt::format("{} (rank {}): {}", host, first_rank, text)
                    : fmt::format("{} (ranks {} to {}): {}", host, first_rank,
                                  first_rank + ranks - 1, text);
}

std::optional<std::uint32_t> node_of(const core::Group& group, const std::string& task) {
  const core::Roster& roster = *group.roster();
  const std::string& name = group.task_specs[0].name;
  if (task.empty() || task == name) return std::nullopt;
  const auto rank = common::parse_number<std::uint32_t>(task.substr(task.rfind('.') + 1));
  if (!rank || *rank >= roster.world_size || task != fmt::format("{}.{}", name, *rank)) {
    throw core::Refusal{core::Refusal::Code::not_found,
                        fmt::format("{0} has no task {1}; it has {2}.0 to {2}.{3}", label(group),
                                    common::in_quotes(task), name, roster.world_size - 1)};
  }
  const auto after =
      std::ranges::upper_bound(roster.nodes, *rank, {}, &core::Roster::Entry::first_rank);
  return static_cast<std::uint32_t>(after - roster.nodes.begin() - 1);
}

void ask_nodes(const Daemon& daemon, runtime::Call& call, const core::Group& group,
               const NodeRequest& request, std::function<void(std::vector<NodeReply>)> done) {
  const auto gathering =
      std::make_shared<Gathering>(daemon, request.takes, call.guard(std::move(done)));
  call.keep(gathering);
  gathering->start(group, request);
}

std::vector<std::string> errors_in(const std::vector<NodeReply>& replies) {
  constexpr std::size_t kMostNamed = 8;
  std::map<std::string_view, std::vector<const NodeReply*>> by_error;
  for (const NodeReply& reply : replies) {
    if (!reply.error.empty()) by_error[reply.error].push_back(&reply);
  }
  std::vector<std::string> sentences;
  for (const auto& [error, alike] : by_error) {
    std::string hosts = alike[0]->host;
    for (std::size_t i = 1; i < std::min(alike.size(), kMostNamed); ++i)
      hosts += ", " + alike[i]->host;
    if (alike.size() > kMostNamed) hosts += fmt::format(" and {} more", alike.size() - kMostNamed);
    sentences.push_back(alike.size() == 1 ? alike[0]->say(alike[0]->error)
                                          : fmt::format("{}: {}", hosts, error));
  }
  return sentences;
}

void require_an_answer(const std::vector<NodeReply>& replies) {
  if (std::ranges::any_of(replies, [](const NodeReply& reply) { return reply.error.empty(); }))
    return;
  throw core::Refusal{core::Refusal::Code::wrong_state, replies[0].say(replies[0].error)};
}

}  // namespace tether::server
