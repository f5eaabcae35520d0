#include "server/nodes/own_answer.h"

#include <fmt/format.h>

#include <deque>
#include <set>

#include "common/units.h"
#include "server/nodes/inner_call.h"

namespace tether::server {
namespace {

using OnAnswer = std::function<void(nodes::Answer)>;

// Of an answer's size, this much is kept free for a note on what is left out.
constexpr std::size_t kRoomForNote = 512;

std::string local_target(const core::Group& group, const std::string& task) {
  return fmt::format("{}{}{}", number(group.id()), task.empty() ? "" : "/", task);
}

template <typename Request>
void set_local_target(Request& request, const core::Group& group, const std::string& task) {
  request.clear_all_nodes();
  if constexpr (requires { request.target(); }) {
    request.set_target(local_target(group, task));
  } else {
    request.set_group(local_target(group, ""));
  }
}

// Each of these leaves out what matters least, until the message fits or nothing more can go.
template <typename Response>
void cut_to_fit(Response& /*response*/, std::size_t /*largest*/) {}

void cut_to_fit(v1::Stacks& stacks, std::size_t largest) {
  if (stacks.ByteSizeLong() <= largest) return;
  stacks.add_notes("Only main threads are shown; `tether stacks` on that node has all.");
  for (v1::StackGroup& group : *stacks.mutable_groups()) {
    for (v1::ProcessStack& process : *group.mutable_processes()) {
      while (process.threads_size() > 1) process.mutable_threads()->RemoveLast();
    }
  }
  for (int last = stacks.groups_size() - 1; last >= 0 && stacks.ByteSizeLong() > largest; --last)
    stacks.mutable_groups(last)->clear_processes();
}

void cut_to_fit(v1::TakeStacksResponse& response, std::size_t largest) {
  cut_to_fit(*response.mutable_stacks(), largest);
}

void cut_to_fit(v1::GetStacksResponse& response, std::size_t largest) {
  for (v1::Stacks& stacks : *response.mutable_stacks())
    cut_to_fit(stacks, largest / response.stacks_size());
}

void cut_to_fit(v1::TakeProfileResponse& response, std::size_t largest) {
  if (response.ByteSizeLong() <= largest) return;
  v1::Profile& profile = *response.mutable_profile();
  profile.add_notes("The stacks for flame graphs are too large to send; profile on that node.");
  profile.clear_frames();
  for (v1::RankProfile& rank : *profile.mutable_ranks()) rank.clear_stacks();
}

nodes::Answer refused(const core::Refusal& refusal) {
  nodes::Answer answer;
  answer.set_refusal(refusal.what());
  answer.set_is_wrong_state(refusal.code == core::Refusal::Code::wrong_state);
  return answer;
}

template <typename Response>
nodes::Answer packed(Response response, std::size_t largest) {
  cut_to_fit(response, largest - kRoomForNote);
  if (response.ByteSizeLong() > largest) {
    return refused({core::Refusal::Code::over_limit,
                    fmt::format("its answer is larger than {}; ask on that node",
                                common::format_size(largest))});
  }
  nodes::Answer answer;
  answer.set_response(response.SerializeAsString());
  return answer;
}

// The last so many bytes of a stream of logs.
class LogEnd {
 public:
  explicit LogEnd(std::size_t largest) : largest_(largest) {}

  void add(v1::ReadLogsResponse response) {
    hints_.MergeFrom(response.hints());
    for (v1::LogChunk& chunk : *response.mutable_chunks()) {
      size_ += size_of(chunks_.emplace_back(std::move(chunk)));
      while (size_ > largest_ - kRoomForNote) drop_oldest();
    }
  }

  v1::ReadLogsResponse take() {
    v1::ReadLogsResponse response;
    response.mutable_hints()->Swap(&hints_);
    for (v1::LogChunk& chunk : chunks_) {
      if (mid_line_.contains(source_of(chunk))) skip_rest_of_line(chunk);
      *response.add_chunks() = std::move(chunk);
    }
    if (is_cut_) {
      response.add_notices(
          fmt::format("only the last {} of its output came; `tether logs` on that node has all",
                      common::format_size(largest_)));
    }
    return response;
  }

 private:
  using Source = std::pair<std::uint32_t, int>;  // A task and a stream.

  static Source source_of(const v1::LogChunk& chunk) {
    return {chunk.cursor().task_index(), chunk.stream()};
  }
  // With room for its frame in the response, and for a larger index and offset.
  static std::size_t size_of(const v1::LogChunk& chunk) { return chunk.ByteSizeLong() + 16; }
  static void skip(v1::LogChunk& chunk, std::size_t count) {
    chunk.mutable_data()->erase(0, count);
    chunk.mutable_cursor()->set_offset(chunk.cursor().offset() + count);
  }

  void drop_oldest() {
    is_cut_ = true;
    v1::LogChunk& chunk = chunks_.front();
    const std::size_t count = std::min(chunk.data().size(), size_ - largest_ + 2 * kRoomForNote);
    if (count > 0 && chunk.data()[count - 1] == '\n') {
      mid_line_.erase(source_of(chunk));
    } else if (count > 0) {
      mid_line_.insert(source_of(chunk));
    }
    size_ -= size_of(chunk);
    if (count == chunk.data().size()) return chunks_.pop_front();
    skip(chunk, count);
    size_ += size_of(chunk);
  }

  // A line whose end is not in this chunk may never end, so it is left as it is.
  void skip_rest_of_line(v1::LogChunk& chunk) {
    mid_line_.erase(source_of(chunk));
    skip(chunk, chunk.data().find('\n') + 1);
  }

  std::size_t largest_;
  std::deque<v1::LogChunk> chunks_;
  google::protobuf::RepeatedPtrField<std::string> hints_;
  std::size_t size_ = 0;
  std::set<Source> mid_line_;  // What has been dropped of these ends inside a line.
  bool is_cut_ = false;
};

class OwnAnswer {
 public:
  OwnAnswer(const Daemon& daemon, const core::Group& group, const nodes::Question& question,
            std::size_t largest, OnAnswer done)
      : daemon_(daemon),
        group_(group),
        question_(question),
        largest_(largest),
        done_(std::move(done)) {}

  template <typename Request, typename Response>
  runtime::Hold once() {
    const auto call = prepare<Request, Response>();
    if (!call) return nullptr;
    call->on_done = [done = done_, largest = largest_](Response response, const auto& refusal) {
      done(refusal ? refused(*refusal) : packed(std::move(response), largest));
    };
    return call->start(daemon_);
  }

  runtime::Hold logs() {
    const auto call = prepare<v1::ReadLogsRequest, v1::ReadLogsResponse>();
    if (!call) return nullptr;
    const auto end = std::make_shared<LogEnd>(largest_);
    call->on_write = [end, &loop = daemon_.supervisor.loop()](v1::ReadLogsResponse response,
                                                              runtime::Action then) {
      end->add(std::move(response));
      loop.post(std::move(then));
    };
    call->on_done = [end, done = done_, largest = largest_, first_rank = group_.first_rank()](
                        v1::ReadLogsResponse response, const auto& refusal) {
      if (refusal) return done(refused(*refusal));
      end->add(std::move(response));
      v1::ReadLogsResponse whole = end->take();
      use_global_ranks(whole, first_rank);
      done(packed(std::move(whole), largest));
    };
    return call->start(daemon_);
  }

  runtime::Hold refuse() const {
    done_(
        refused({core::Refusal::Code::invalid, "its version of tether cannot read the question"}));
    return nullptr;
  }

 private:
  template <typename Request, typename Response>
  std::shared_ptr<InnerCall<Request, Response>> prepare() const {
    auto call = std::make_shared<InnerCall<Request, Response>>();
    if (!call->request.ParseFromString(question_.request())) {
      refuse();
      return nullptr;
    }
    call->caller = {.account = group_.spec.account, .is_admin = false};
    call->caller.account.id = group_.run.account;
    if constexpr (std::is_same_v<Request, v1::ReadLogsRequest>) {
      aim_here(call->request, group_, question_.task());
    } else {
      set_local_target(call->request, group_, question_.task());
    }
    return call;
  }

  const Daemon& daemon_;
  const core::Group& group_;
  const nodes::Question& question_;
  std::size_t largest_;
  OnAnswer done_;
};

}  // namespace

void aim_here(v1::ReadLogsRequest& request, const core::Group& group, const std::string& task) {
  set_local_target(request, group, task);
  request.clear_follow();
  request.clear_progress();
  google::protobuf::RepeatedPtrField<v1::LogCursor> cursors;
  cursors.Swap(request.mutable_resume());
  for (v1::LogCursor& cursor : cursors) {
    cursor.set_task_index(cursor.task_index() - group.first_rank());
    if (cursor.task_index() < group.tasks.size()) *request.add_resume() = std::move(cursor);
  }
}

void use_global_ranks(v1::ReadLogsResponse& response, std::uint32_t first_rank) {
  for (v1::LogChunk& chunk : *response.mutable_chunks())
    chunk.mutable_cursor()->set_task_index(chunk.cursor().task_index() + first_rank);
}

runtime::Hold answer_here(const Daemon& daemon, const core::Group& group,
                          const nodes::Question& question, std::size_t largest, OnAnswer done) {
  OwnAnswer answer{daemon, group, question, largest, std::move(done)};
  using Question = nodes::Question;
  const Question::Kind kind = question.kind();
  if (kind == Question::GET_GROUP) return answer.once<v1::GetGroupRequest, v1::GetGroupResponse>();
  if (kind == Question::SIGNAL) return answer.once<v1::SignalRequest, v1::SignalResponse>();
  if (kind == Question::READ_LOGS) return answer.logs();
  if (kind == Question::TAKE_STACKS)
    return answer.once<v1::TakeStacksRequest, v1::TakeStacksResponse>();
  if (kind == Question::GET_STACKS)
    return answer.once<v1::GetStacksRequest, v1::GetStacksResponse>();
  if (kind == Question::TAKE_PROFILE)
    return answer.once<v1::TakeProfileRequest, v1::TakeProfileResponse>();
  return answer.refuse();
}

}  // namespace tether::server
