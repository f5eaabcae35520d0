// RPCs that change a group.

#include <fmt/format.h>
#include "server/convert/from_proto.h"
#include "server/rpc/handlers.h"
#include "server/rpc/submission.h"

namespace tether::server {
namespace {

using core::Refusal;
using core::Target;

// Gives the core an event for a live group, and answers when the group's keepers have acted.
template <typename Call, typename Event>
void command(const Daemon& daemon, Call& call, const Target& target, const std::string& action,
             Event event) {
  daemon.supervisor.with_group(call, target, [&, action, event](const core::Group& group) mutable {
    if (has_ended(group.run.state)) throw core::too_late(group, action);
    event.group = group.id();
    call.response.set_id(number(daemon.supervisor.step(event).group));
    daemon.supervisor.keepers().catch_up(event.group, std::nullopt,
                                         call.guard([&] { daemon.finish_when_stored(call); }));
  });
}

}  // namespace

void serve(const Daemon& daemon, SubmitCall& call) {
  const v1::SubmitRequest& request = call.request;
  core::Submit submit = submission_of(call.caller, request.spec());
  submit.parent = request.parent();
  submit.more_items = request.more_items();
  submit.spec.request_id = own_request_id(call, request.request_id());
  submit.spec.hold_output = request.hold_output();
  submit.spec.join_streams = request.join_streams();
  submit.spec.keep_output = request.keep_output();
  if (request.attached()) attach_to_caller(call.caller, submit);
  call.response.set_warning(warning_for(daemon.supervisor, submit));
  daemon.supervisor.submit(call, std::move(submit), after_of(request.spec()),
                           [&call](core::GroupId id) {
                             call.response.set_id(number(id));
                             call.finish();
                           });
}

void serve(const Daemon& daemon, AddTaskCall& call) {
  runtime::Supervisor& supervisor = daemon.supervisor;
  const Target target = Target::parse_group(call.request.group());
  supervisor.with_group(call, target, [&](const core::Group& group) {
    call.response.set_id(number(group.id()));
    if (const core::TaskSpec* known = group.added_by(call.request.request_id())) {
      call.response.set_task(known->name);
    } else if (has_ended(group.run.state)) {
      throw core::too_late(group, "add a task to");
    } else if (const std::optional<Refusal>& error = supervisor.journal().error()) {
      throw Refusal{error->code, std::string{"cannot store the task: "} + error->what()};
    } else {
      core::AddTask add{group.id(), from_proto(call.request.task())};
      // It runs as the group's owner, who is not to get an admin's environment.
      if (call.caller.account.id != group.run.account) add.task.surroundings.reset();
      add.task.request_id = call.request.request_id();
      call.response.set_task(supervisor.step(std::move(add)).task);
    }
    supervisor.journal().when_stored(call.guard([&] { call.finish(); }));
  });
}

void serve(const Daemon& daemon, InterruptCall& call) {
  const v1::InterruptRequest& request = call.request;
  const Target target = Target::parse(request.target());
  core::Interrupt interrupt{.task = target.task,
                            .reason = request.reason(),
                            .grace = from_proto_if(request.has_grace(), request.grace()),
                            .force = request.force()};
  daemon.supervisor.with_group(call, target, [&, interrupt](const core::Group& group) mutable {
    group.select(interrupt.task);
    interrupt.group = group.id();
    call.response.set_id(number(group.id()));
    if (!has_ended(group.run.state)) daemon.supervisor.step(std::move(interrupt));
    daemon.finish_when_stored(call);
  });
}

void serve(const Daemon& daemon, SignalCall& call) {
  const Target target = Target::parse(call.request.target());
  command(daemon, call, target, "signal",
          core::Signal{.task = target.task,
                       .signal = call.request.signal(),
                       .all_processes = call.request.all_processes()});
}

void serve(const Daemon& daemon, PauseCall& call) {
  command(daemon, call, Target::parse_group(call.request.group()), "pause",
          core::Pause{.paused = true});
}

void serve(const Daemon& daemon, ResumeCall& call) {
  command(daemon, call, Target::parse_group(call.request.group()), "resume",
          core::Pause{.paused = false});
}

void serve(const Daemon& daemon, RemoveCall& call) {
  runtime::Supervisor& supervisor = daemon.supervisor;
  const Target target = Target::parse_group(call.request.group());
  supervisor.with_run(call, target, [&](const core::GroupRun& run) {
    if (!has_ended(run.state)) {
      throw Refusal{Refusal::Code::wrong_state,
                    fmt::format("cannot remove group {}: it has not ended; interrupt it first",
                                number(run.id))};
    }
    call.response.set_id(number(run.id));
    supervisor.history().remove(call, run.id, [&] { call.finish(); });
  });
}

}  // namespace tether::server
