// The RPC that tells what a one-off command needs to run beside a group.

#include <fmt/format.h>

#include "daemon/core/rules/program.h"
#include "server/rpc/handlers.h"

namespace tether::server {
namespace {

void check_can_lend(const core::Group& group, const runtime::Caller& caller) {
  // Another user's PATH or LD_PRELOAD would run that user's code as the admin.
  if (group.spec.account.id != caller.account.id) {
    throw core::Refusal{core::Refusal::Code::denied,
                        label(group) + " is another user's; only its owner may use its variables"};
  }
  if (has_ended(group.run.state)) {
    throw core::Refusal{core::Refusal::Code::wrong_state,
                        fmt::format("{0} has ended, so its ports and its scratch folder are gone; "
                                    "`tether restart {1}` starts it again",
                                    label(group), number(group.id()))};
  }
  if (group.run.state == core::GroupState::queued) {
    throw core::Refusal{core::Refusal::Code::wrong_state,
                        label(group) + " is queued, and gets its ports only when it starts"};
  }
}

std::vector<const core::TaskSpec*> lending_specs(const core::Group& group,
                                                 const std::string& task) {
  if (!task.empty()) return {&group.spec_of(group.select(task).first())};
  std::vector<const core::TaskSpec*> submitted;
  for (const core::TaskSpec& spec : group.task_specs) {
    if (spec.request_id.empty() && !spec.is_extra && !spec.is_removed()) submitted.push_back(&spec);
  }
  return submitted;
}

void set_surroundings(const core::Surroundings& surroundings, v1::Surroundings& message) {
  message.mutable_environment()->Add(surroundings.environment.begin(),
                                     surroundings.environment.end());
  message.set_cwd(surroundings.cwd);
  message.set_umask(surroundings.umask);
  for (const core::ResourceLimit& limit : surroundings.limits) {
    v1::ResourceLimit& added = *message.add_limits();
    added.set_resource(limit.resource);
    added.set_soft(limit.soft);
    added.set_hard(limit.hard);
  }
  if (surroundings.nice) message.set_nice(*surroundings.nice);
  message.mutable_cpu_affinity()->Add(surroundings.cpu_affinity.begin(),
                                      surroundings.cpu_affinity.end());
}

}  // namespace

void serve(const Daemon& daemon, GetSurroundingsCall& call) {
  const core::Target target = core::Target::parse(call.request.target());
  daemon.supervisor.with_group(call, target, [&, target](const core::Group& group) {
    check_can_lend(group, call.caller);
    set_surroundings(core::common_surroundings(daemon.supervisor.core().settings(), group,
                                               lending_specs(group, target.task)),
                     *call.response.mutable_surroundings());
    daemon.finish_when_stored(call);
  });
}

}  // namespace tether::server
