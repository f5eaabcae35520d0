// The RPC that submits groups again with all that came after them.

#include "daemon/core/rules/chain.h"

#include <fmt/format.h>

#include "daemon/core/rules/resubmission.h"
#include "server/rpc/handlers.h"
#include "server/rpc/submission.h"

namespace tether::server {
namespace {

struct CheckedStep {
  core::ChainStep step;
  std::vector<core::Target> others;  // The groups that stand for those of the step.
};

// Refuses the whole chain if one of its groups could never start. `request_prefix` begins the
// request ids of the groups that an earlier try of this very call has made.
std::vector<CheckedStep> plan_chain(store::Reader& reader, core::ChainPlanner planner,
                                    const runtime::Caller& caller,
                                    const std::string& request_prefix) {
  reader.for_each_group(
      planner.first_id(), [&](const core::GroupSpec& spec, const core::GroupRun& run) {
        const bool is_ours = !request_prefix.empty() && spec.request_id.starts_with(request_prefix);
        if (!is_ours && caller.may_use(run.account)) planner.consider(spec, run);
      });
  std::vector<CheckedStep> plan;
  for (const core::ChainStep& step : planner.steps()) {
    plan.push_back({step});
    if (!step.runs_again || step.others.empty()) continue;
    const std::optional<core::StoredGroup> ended = reader.load(step.group);
    if (!ended) throw core::Target{.id = step.group}.not_found();
    plan.back().others = find_predecessors(reader, ended->run, step.others);
  }
  return plan;
}

// Serves one call: finds the named groups, makes the plan, and then submits a group at a time.
class ChainRestart : public std::enable_shared_from_this<ChainRestart> {
 public:
  ChainRestart(const Daemon& daemon, RestartChainCall& call)
      : supervisor_(daemon.supervisor),
        call_(call),
        request_prefix_(own_request_id(call, call.request.request_id())) {
    if (!request_prefix_.empty()) request_prefix_ += "/chain/";
  }

  void find_named() {
    const auto next = static_cast<int>(named_.size());
    if (next == call_.request.groups_size()) {
      // The store must have all that the core has.
      return supervisor_.journal().when_tried(
          call_.guard([self = shared_from_this()] { self->make_plan(); }));
    }
    supervisor_.with_group(call_, core::Target::parse_group(call_.request.groups(next)),
                           [self = shared_from_this()](const core::Group& group) {
                             self->named_.push_back(group.run);
                             self->find_named();
                           });
  }

 private:
  void make_plan() {
    supervisor_.history().read(
        call_,
        [planner = core::ChainPlanner{named_, call_.request.failed_only()}, caller = call_.caller,
         prefix = request_prefix_](store::Reader& reader) {
          return plan_chain(reader, planner, caller, prefix);
        },
        [self = shared_from_this()](std::vector<CheckedStep> plan) {
          self->plan_ = std::move(plan);
          self->take_next_step();
        });
  }

  void take_next_step() {
    while (standing_.size() < plan_.size() && !next_step().step.runs_again) note_step(std::nullopt);
    if (standing_.size() == plan_.size()) return call_.finish();
    supervisor_.with_group(
        call_, {.id = next_step().step.group},
        [self = shared_from_this()](const core::Group& ended) { self->submit(ended); });
  }

  void submit(const core::Group& ended) {
    // All of a group that never started is owed, its services too.
    const bool failed_only =
        call_.request.failed_only() && ended.run.started_at && core::has_failed_tasks(ended, "");
    core::Submit again = resubmission_for(call_.caller, ended, "", failed_only);
    again.spec.request_id =
        request_prefix_.empty() ? "" : request_prefix_ + std::to_string(number(ended.id()));
    if (std::string warning = warning_for(supervisor_, again); !warning.empty()) {
      call_.response.add_warnings(std::move(warning));
    }
    std::vector<core::Target> after = next_step().others;
    for (const std::size_t earlier : next_step().step.follows) {
      after.push_back({.id = standing_[earlier]});
    }
    supervisor_.submit(call_, std::move(again), std::move(after),
                       [self = shared_from_this()](core::GroupId id) {
                         self->note_step(id);
                         self->take_next_step();
                       });
  }

  const CheckedStep& next_step() const { return plan_[standing_.size()]; }

  void note_step(std::optional<core::GroupId> new_id) {
    const core::GroupId id = next_step().step.group;
    v1::ChainLink& link = *call_.response.add_links();
    link.set_id(number(id));
    if (new_id) link.set_new_id(number(*new_id));
    standing_.push_back(new_id.value_or(id));
  }

  runtime::Supervisor& supervisor_;
  RestartChainCall& call_;
  std::string request_prefix_;
  std::vector<core::GroupRun> named_;
  std::vector<CheckedStep> plan_;
  std::vector<core::GroupId> standing_;  // For each step that is done, the group to wait for.
};

}  // namespace

void serve(const Daemon& daemon, RestartChainCall& call) {
  const auto count = static_cast<std::size_t>(call.request.groups_size());
  if (count == 0 || count > core::kLongestChain) {
    throw core::Refusal{core::Refusal::Code::invalid,
                        fmt::format("groups: name from 1 to {} of them", core::kLongestChain)};
  }
  std::make_shared<ChainRestart>(daemon, call)->find_named();
}

}  // namespace tether::server
