// The RPC that restarts one target: in its group if that is live, and else in a new one.

#include <fmt/format.h>

#include "daemon/core/rules/resubmission.h"
#include "server/rpc/handlers.h"
#include "server/rpc/submission.h"

namespace tether::server {
namespace {

void restart_in_place(const Daemon& daemon, RestartCall& call, const core::Group& group,
                      const std::string& task) {
  const v1::RestartRequest& request = call.request;
  if (request.max_parallel() > 0 || request.attached() || request.hold_output() ||
      !request.parent().empty()) {
    throw core::Refusal{
        core::Refusal::Code::wrong_state,
        fmt::format("cannot restart {} {}: it has not ended; wait for it, or interrupt it first",
                    label(group),
                    request.max_parallel() > 0 ? "with another -j" : "in the foreground")};
  }
  daemon.supervisor.step(
      core::Restart{group.id(), task, request.failed_only(), request.request_id()});
  daemon.finish_when_stored(call);
}

void restart_as_new_group(const Daemon& daemon, RestartCall& call, const core::Group& ended,
                          const std::string& task) {
  const v1::RestartRequest& request = call.request;
  core::Submit again = resubmission_for(call.caller, ended, task, request.failed_only());
  again.spec.request_id = own_request_id(call, request.request_id());
  if (request.max_parallel() > 0) again.spec.max_parallel = request.max_parallel();
  again.spec.hold_output = request.hold_output();
  again.spec.join_streams = request.join_streams();
  again.spec.keep_output = request.keep_output();
  again.parent = request.parent();
  if (request.attached()) attach_to_caller(call.caller, again);
  call.response.set_warning(warning_for(daemon.supervisor, again));
  submit_again(daemon.supervisor, call, ended, std::move(again), [&call](core::GroupId id) {
    call.response.set_id(number(id));
    call.response.set_submitted(true);
    call.finish();
  });
}

}  // namespace

void serve(const Daemon& daemon, RestartCall& call) {
  const v1::RestartRequest& request = call.request;
  const core::Target target = core::Target::parse(request.target());
  daemon.supervisor.with_group(call, target, [&, task = target.task](const core::Group& group) {
    call.response.set_id(number(group.id()));
    const bool is_repeat =
        !request.request_id().empty() && request.request_id() == group.run.restarts.last_request;
    if (is_repeat) return daemon.finish_when_stored(call);
    // A caller that wants a new group must not take a live one, which may yet fail, for finished.
    const bool may_be_done = has_ended(group.run.state) || !request.attached();
    if (request.failed_only() && request.allow_nothing() && may_be_done &&
        !core::has_failed_tasks(group, task)) {
      call.response.set_nothing_left(true);
      return daemon.finish_when_stored(call);
    }
    if (!has_ended(group.run.state)) return restart_in_place(daemon, call, group, task);
    restart_as_new_group(daemon, call, group, task);
  });
}

}  // namespace tether::server
