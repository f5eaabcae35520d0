// RPCs about queues.

#include "server/convert/from_proto.h"
#include "server/rpc/handlers.h"

namespace tether::server {
namespace {

void describe(const std::string& name, const core::Queue& queue, v1::Queue& message) {
  message.set_name(name);
  message.set_slots(queue.slots);
  message.set_paused(queue.paused);
  message.set_running(queue.running);
  message.set_queued(queue.queued);
}

}  // namespace

void serve(const Daemon& daemon, SetQueueCall& call) {
  require_admin(call, "change a queue");
  const v1::SetQueueRequest& request = call.request;
  core::SetQueue change{.name = request.name()};
  if (request.has_slots()) change.slots = request.slots();
  if (request.has_paused()) change.paused = request.paused();
  daemon.supervisor.step(std::move(change));
  describe(request.name(), daemon.supervisor.core().queues().at(request.name()),
           *call.response.mutable_queue());
  daemon.finish_when_stored(call);
}

void serve(const Daemon& daemon, ListQueuesCall& call) {
  for (const auto& [name, queue] : daemon.supervisor.core().queues()) {
    describe(name, queue, *call.response.add_queues());
  }
  daemon.finish_when_stored(call);
}

void serve(const Daemon& daemon, InterruptQueueCall& call) {
  const v1::InterruptQueueRequest& request = call.request;
  if (request.all_users()) require_admin(call, "interrupt the groups of all users");
  core::find_queue(daemon.supervisor.core().queues(), request.name());
  core::InterruptAll interrupts;
  for (const auto& [id, group] : daemon.supervisor.core().groups()) {
    if (group.run.placement->queue != request.name() || has_ended(group.run.state)) continue;
    if (!request.all_users() && group.run.account != call.caller.account.id) {
      call.response.set_others(call.response.others() + 1);
      continue;
    }
    call.response.add_ids(number(id));
    interrupts.each.push_back({.group = id,
                               .reason = request.reason(),
                               .grace = from_proto_if(request.has_grace(), request.grace()),
                               .force = request.force()});
  }
  daemon.supervisor.step(std::move(interrupts));
  daemon.finish_when_stored(call);
}

void serve(const Daemon& daemon, RemoveQueueCall& call) {
  const std::string& name = call.request.name();
  const core::Queue& queue = core::find_queue(daemon.supervisor.core().queues(), name);
  // Anybody can make such a queue by a slip of the hand, and nothing is lost with it.
  if (!queue.are_first()) require_admin(call, "remove a queue whose settings were changed");
  describe(name, queue, *call.response.mutable_queue());
  daemon.supervisor.step(core::RemoveQueue{name});
  daemon.finish_when_stored(call);
}

}  // namespace tether::server
