// RPCs about resources.

#include "common/text.h"
#include "server/convert/from_proto.h"
#include "server/convert/to_proto.h"
#include "server/rpc/handlers.h"

namespace tether::server {
namespace {

void add(const Daemon& daemon, AddResourceCall& call, core::AddResource request) {
  runtime::Supervisor& supervisor = daemon.supervisor;
  if (const std::optional<core::Refusal>& error = supervisor.journal().error()) {
    throw core::Refusal{error->code, std::string{"cannot store the resource: "} + error->what()};
  }
  // It runs as the group's owner, who is not to get an admin's environment.
  const core::Member* member = request.member ? supervisor.core().find(*request.member) : nullptr;
  const core::Group* group = supervisor.core().find(
      member != nullptr ? member->group.value_or(request.group) : request.group);
  if (group != nullptr && group->run.account != call.caller.account.id)
    request.surroundings.reset();
  const core::Answer answer = supervisor.step(std::move(request));
  call.response.set_group(number(answer.group));
  to_proto(supervisor.core().find(answer.group)->resources->all.at(*answer.resource),
           *call.response.mutable_resource());
  supervisor.journal().when_stored(call.guard([&] { call.finish(); }));
}

}  // namespace

void serve(const Daemon& daemon, AddResourceCall& call) {
  const v1::AddResourceRequest& wire = call.request;
  core::AddResource request{.spec = from_proto(wire.resource()), .request_id = wire.request_id()};
  if (wire.has_surroundings()) request.surroundings = from_proto(wire.surroundings());
  if (wire.has_member()) {
    request.member = own_member(daemon, call.caller, wire.member()).id;
    return add(daemon, call, std::move(request));
  }
  const core::Target target = core::Target::parse(wire.target());
  request.task = target.task;
  daemon.supervisor.with_group(call, target, [&, request](const core::Group& group) mutable {
    if (has_ended(group.run.state)) throw core::too_late(group, "add a resource to");
    request.group = group.id();
    add(daemon, call, std::move(request));
  });
}

void serve(const Daemon& daemon, ReleaseResourceCall& call) {
  const core::ResourceId id{call.request.id()};
  if (const core::Group* group = daemon.supervisor.core().group_of(id))
    runtime::checked(*group, call.caller);
  const core::Answer answer =
      daemon.supervisor.step(core::ReleaseResource{id, call.request.keep(), call.request.error()});
  if (!answer.resource) return daemon.finish_when_stored(call);
  const auto check = [&, id](const core::Group& group, std::optional<core::TaskIndex> = {}) {
    if (const auto resource = group.resources->all.find(id);
        resource != group.resources->all.end()) {
      if (!has_ended(resource->second.state)) return;
      call.response.set_error(common::to_utf8(resource->second.error));
    }
    daemon.finish_when_stored(call);
  };
  daemon.supervisor.watch(call, answer.group, check);
  check(*daemon.supervisor.core().find(answer.group));
}

}  // namespace tether::server
