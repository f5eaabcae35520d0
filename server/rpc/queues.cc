// RPCs about queues.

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

}  // namespace tether::server
