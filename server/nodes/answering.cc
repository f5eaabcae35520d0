#include "server/nodes/answering.h"

#include <algorithm>

#include "daemon/cluster/questions.h"
#include "server/nodes/own_answer.h"

namespace tether::server {
namespace {

// A group that ends sooner than this costs no second connection to etcd.
constexpr auto kInboxDelay = std::chrono::seconds{1};
// An answer that takes longer is announced, so that the asker can tell a slow node from a dead one.
constexpr auto kPendingAfter = std::chrono::seconds{2};
constexpr std::size_t kMostOpenQuestions = 32;

// The nodes share these amounts. etcd keeps what has been written until it next compacts, and one
// that is full ends the job.
constexpr std::size_t kBytesOfAllAnswers = 16 << 20;
constexpr std::size_t kBytesPerPeriod = 256 << 20;
constexpr auto kAnswerPeriod = std::chrono::minutes{10};
// The bounds of one node's share of a question. etcd takes values of up to 1.5 MiB.
constexpr std::size_t kSmallestShare = 16 << 10;
constexpr std::size_t kLargestShare = 1 << 20;

nodes::Answer answer_that_refuses(const char* reason) {
  nodes::Answer answer;
  answer.set_refusal(reason);
  return answer;
}

}  // namespace

class Answering::GroupInbox : public std::enable_shared_from_this<GroupInbox> {
 public:
  GroupInbox(const Daemon& daemon, core::GroupId id, bool is_taken_over)
      : daemon_(daemon), id_(id), may_repeat_(is_taken_over), opening_(daemon.supervisor.loop()) {
    opening_.start(kInboxDelay, [this] { open(); });
  }

 private:
  struct Work {
    explicit Work(runtime::Loop& loop) : pending(loop) {}

    runtime::Timer pending;
    runtime::Hold call;
    bool is_open = false;
  };

  void open() {
    const core::Group* group = daemon_.supervisor.core().find(id_);
    if (group == nullptr || !group->roster()) return;
    inbox_.emplace(daemon_.supervisor.loop(), *group,
                   [this](const auto& news, bool is_whole_list) { on_news(news, is_whole_list); });
  }

  void on_news(const std::vector<cluster::Inbox::News>& news, bool is_whole_list) {
    const auto self = shared_from_this();  // A question may bring about the group's end.
    if (is_whole_list) {
      for (auto entry = known_.begin(); entry != known_.end();) {
        const cluster::QuestionId id = (entry++)->first;
        if (std::ranges::count(news, id, &cluster::Inbox::News::id) == 0) forget(id);
      }
    }
    for (const cluster::Inbox::News& one : news) {
      if (!one.question) {
        forget(one.id);
      } else if (known_.try_emplace(one.id, daemon_.supervisor.loop()).second) {
        begin(one.id, *one.question);
      }
    }
    may_repeat_ = false;
  }

  // It leaves the map before its call is ended, so that nothing is sent for it.
  void forget(cluster::QuestionId id) { const auto dropped = known_.extract(id); }

  void begin(cluster::QuestionId id, const std::string& bytes) {
    const core::Group* group = daemon_.supervisor.core().find(id_);
    nodes::Question question;
    if (group == nullptr || !group->roster() || !question.ParseFromString(bytes)) return;
    const std::uint64_t own = number(group->run.node->id);
    if (question.asker() == own || (question.node() != 0 && question.node() != own)) return;
    const bool is_signal = question.kind() == nodes::Question::SIGNAL;
    if (is_signal && may_repeat_) return;
    const std::size_t node_count = group->roster()->nodes.size();
    if (const char* reason = is_signal ? nullptr : reason_to_refuse(node_count))
      return send(id, answer_that_refuses(reason));

    Work& work = known_.at(id);
    work.is_open = true;
    work.pending.start(kPendingAfter, [this, id] {
      nodes::Answer answer;
      answer.set_is_pending(true);
      send(id, answer);
    });
    const std::size_t share = kBytesOfAllAnswers / (question.node() != 0 ? 1 : node_count);
    work.call =
        answer_here(daemon_, *group, question, std::clamp(share, kSmallestShare, kLargestShare),
                    [weak = weak_from_this(), id](const nodes::Answer& answer) {
                      if (const auto self = weak.lock()) self->finish(id, answer);
                    });
  }

  // Null if there is none.
  const char* reason_to_refuse(std::size_t node_count) {
    if (const core::Time now = runtime::now().time; now >= period_ends_) {
      period_ends_ = now + kAnswerPeriod;
      sent_bytes_ = 0;
    }
    if (sent_bytes_ >= kBytesPerPeriod / node_count)
      return "it has sent as much through etcd as it may in ten minutes; ask on that node";
    const auto open = std::ranges::count_if(known_, [](auto& one) { return one.second.is_open; });
    return static_cast<std::size_t>(open) >= kMostOpenQuestions
               ? "it has too many questions under way"
               : nullptr;
  }

  void finish(cluster::QuestionId id, const nodes::Answer& answer) {
    const auto work = known_.find(id);
    if (work == known_.end()) return;
    work->second.pending.cancel();
    work->second.is_open = false;
    send(id, answer);
  }

  void send(cluster::QuestionId id, const nodes::Answer& answer) {
    sent_bytes_ += answer.ByteSizeLong();
    inbox_->answer(id, answer.SerializeAsString());
  }

  const Daemon& daemon_;
  const core::GroupId id_;
  bool may_repeat_;  // An earlier daemon may have acted on the questions in the first list.
  runtime::Timer opening_;
  std::optional<cluster::Inbox> inbox_;
  std::map<cluster::QuestionId, Work> known_;
  core::Time period_ends_{};
  std::size_t sent_bytes_ = 0;
};

Answering::Answering(const Daemon& daemon)
    : daemon_(daemon),
      // A group that has come onto a roster, or has ended, tells etcd so.
      etcd_requests_(daemon.supervisor.watch_etcd_requests(
          [this](const core::EtcdRequest* request) { review(request->group, false); })) {
  for (const auto& [id, group] : daemon.supervisor.core().groups()) review(id, true);
}

Answering::~Answering() = default;

void Answering::review(core::GroupId id, bool is_taken_over) {
  const core::Group* group = daemon_.supervisor.core().find(id);
  if (group != nullptr && group->roster() && !group->run.outcome) {
    if (!inboxes_.contains(id))
      inboxes_[id] = std::make_shared<GroupInbox>(daemon_, id, is_taken_over);
  } else {
    inboxes_.erase(id);
  }
}

}  // namespace tether::server
