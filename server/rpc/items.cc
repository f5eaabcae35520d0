// The RPC that adds items to a batch whose input is still open.

#include <algorithm>

#include "server/rpc/handlers.h"

namespace tether::server {
namespace {

// Its tasks are counted for good, though its report may still have to be written.
bool takes_no_items(const core::Group& group) {
  return group.run.outcome || has_ended(group.run.state);
}

// A stop skips the pending tasks, which must not be taken for room.
bool holds_back(const core::Group& group, const v1::AddItemsRequest& request) {
  return request.has_most_pending() && group.run.counts.may_grow && !takes_no_items(group) &&
         (group.run.counts.pending > request.most_pending() ||
          group.run.state == core::GroupState::stopping);
}

void answer_when_there_is_room(runtime::Supervisor& supervisor, AddItemsCall& call,
                               const core::Group& found) {
  const auto answer = [&call](const core::Group& group, std::optional<core::TaskIndex> = {}) {
    if (holds_back(group, call.request)) return;
    call.response.set_count(group.task_specs.empty() ? 0 : group.task_specs[0].items.size());
    call.response.set_ended(takes_no_items(group));
    call.finish();
  };
  if (!takes_no_items(found)) {
    supervisor.step(
        core::ItemsStored{found.id(), call.request.offset() + call.request.items_size()});
    supervisor.watch(call, found.id(), answer);
  }
  answer(found);
}

}  // namespace

void serve(const Daemon& daemon, AddItemsCall& call) {
  runtime::Supervisor& supervisor = daemon.supervisor;
  const v1::AddItemsRequest& request = call.request;
  const core::Target target = core::Target::parse_group(request.group());
  supervisor.with_group(call, target, [&](const core::Group& group) {
    const core::GroupId id = group.id();
    if (!takes_no_items(group)) {
      supervisor.step(core::AddItems{.group = id,
                                     .offset = request.offset(),
                                     .items = {request.items().begin(), request.items().end()},
                                     .is_last = request.last(),
                                     .error = request.error(),
                                     .detaches = request.detach()});
    }
    // Posted, since the core may not be stepped while the journal goes through those who wait.
    supervisor.journal().when_stored(call.guard([&, id] {
      supervisor.loop().post(call.guard([&, id] {
        supervisor.with_group(call, {.id = id}, [&](const core::Group& now) {
          answer_when_there_is_room(supervisor, call, now);
        });
      }));
    }));
  });
}

}  // namespace tether::server
