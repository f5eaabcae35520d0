// RPCs that revise a live group, and the one that waits until its services are ready.

#include "server/rpc/handlers.h"

#include "common/text.h"
#include "daemon/core/rules/ready_wait.h"
#include "server/convert/to_proto.h"
#include "server/rpc/submission.h"

namespace tether::server {
namespace {

static_assert(core::number(core::ChangeAction::update) == v1::ChangeAction_MAX);

template <typename Response>
void set_plan(const core::Answer& answer, Response& response) {
  response.set_id(number(answer.group));
  for (const core::PlannedChange& change : answer.plan) {
    v1::Change& message = *response.add_changes();
    message.set_task(change.task);
    message.set_action(static_cast<v1::ChangeAction>(change.action));
    message.set_reason(common::to_utf8(change.reason));
  }
}

void require_working_store(const Daemon& daemon) {
  if (const std::optional<core::Refusal>& error = daemon.supervisor.journal().error()) {
    throw core::Refusal{error->code, std::string{"cannot store the change: "} + error->what()};
  }
}

// Serves the call anew when the group has ended, or has started again.
void apply_after_stop(const Daemon& daemon, ApplyCall& call, core::GroupId id) {
  daemon.supervisor.watch(
      call, id, [&, is_due = false](const core::Group& group, auto /*task*/) mutable {
        if (!(group.is_going() || has_ended(group.run.state)) || std::exchange(is_due, true))
          return;
        daemon.supervisor.loop().post(call.guard([&] { serve(daemon, call); }));
      });
}

void start_group(const Daemon& daemon, ApplyCall& call, core::Submit submit) {
  call.response.set_submitted(true);
  if (call.request.dry_run()) return call.finish();
  call.response.set_warning(warning_for(daemon.supervisor, submit));
  daemon.supervisor.submit(call, std::move(submit), after_of(call.request.spec()),
                           [&call](core::GroupId id) {
                             call.response.set_id(number(id));
                             call.finish();
                           });
}

}  // namespace

void serve(const Daemon& daemon, ApplyCall& call) {
  runtime::Supervisor& supervisor = daemon.supervisor;
  const v1::ApplyRequest& request = call.request;
  core::Submit submit = submission_of(call.caller, request.spec());
  submit.spec.request_id = own_request_id(call, request.request_id());
  const core::Group* named = supervisor.core().find(
      core::Target{.name = submit.spec.name, .account = call.caller.account.id});
  if (named != nullptr && !request.request_id().empty() &&
      named->spec.request_id == submit.spec.request_id) {
    // This very request has started it, and the answer was lost.
    core::Answer answer{named->id()};
    for (const core::TaskSpec& task : submit.tasks) {
      answer.plan.push_back({task.name, core::ChangeAction::start, "new"});
    }
    set_plan(answer, call.response);
    return start_group(daemon, call, std::move(submit));
  }
  if (named != nullptr && !named->is_going() && !has_ended(named->run.state)) {
    return apply_after_stop(daemon, call, named->id());
  }
  if (!request.dry_run()) require_working_store(daemon);
  const core::Answer answer = supervisor.step(core::Apply{
      submit.spec, submit.tasks, request.request_id(), request.dry_run(), request.keep_others()});
  set_plan(answer, call.response);
  if (answer.group == core::GroupId{}) return start_group(daemon, call, std::move(submit));
  if (request.dry_run()) return call.finish();
  supervisor.journal().when_stored(call.guard([&] { call.finish(); }));
}

void serve(const Daemon& daemon, ScaleCall& call) {
  const core::Target target = core::Target::parse(call.request.target());
  daemon.supervisor.with_group(call, target, [&, target](const core::Group& group) {
    if (has_ended(group.run.state)) throw core::too_late(group, "scale a service of");
    require_working_store(daemon);
    set_plan(daemon.supervisor.step(core::Scale{group.id(), target.task, call.request.replicas()}),
             call.response);
    daemon.supervisor.journal().when_stored(call.guard([&] { call.finish(); }));
  });
}

void serve(const Daemon& daemon, WaitReadyCall& call) {
  const core::Target target = core::Target::parse(call.request.target());
  daemon.supervisor.with_group(call, target, [&, target](const core::Group& found) {
    auto check = [&, wait = core::ReadyWait{found, target.task, runtime::now().time}](
                     const core::Group& group, std::optional<core::TaskIndex> task = {}) {
      if (call.response.has_group()) return;
      const auto outcome = wait.check(group, task, runtime::now().time);
      if (!outcome) return;
      to_proto(group, *call.response.mutable_group(), {.size = 0});
      call.response.set_ready(outcome->is_ready);
      if (outcome->cause) {
        to_proto(*outcome->cause, *call.response.mutable_cause());
        call.response.set_exit_code(exit_code_for(*outcome->cause));
      }
      daemon.finish_when_stored(call);
    };
    check(found);
    if (!call.is_over()) daemon.supervisor.watch(call, found.id(), check);
  });
}

}  // namespace tether::server
