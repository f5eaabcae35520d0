#include "server/nodes/routing.h"

#include "server/nodes/views.h"

namespace tether::server {
namespace {

// `view` returns false if the usual handler is to have the call after all, be it to refuse it.
template <typename Call, typename View>
bool route_by_group(const Daemon& daemon, Call& call, View view) {
  if (!call.request.all_nodes()) return false;
  core::Target target;
  if constexpr (requires { call.request.target(); }) {
    target = core::Target::parse(call.request.target());
  } else {
    target = core::Target::parse_group(call.request.group());
  }
  daemon.supervisor.with_run(call, target,
                             [&, task = target.task, view](const core::GroupRun& run) {
                               if (!run.node->roster) return serve(daemon, call);
                               daemon.supervisor.with_group(
                                   call, {.id = run.id}, [&, task, view](const core::Group& group) {
                                     if (!group.roster() || !view(group, task)) serve(daemon, call);
                                   });
                             });
  return true;
}

}  // namespace

bool route_to_nodes(const Daemon& daemon, GetGroupCall& call) {
  return route_by_group(daemon, call, [&](const core::Group& group, const std::string&) {
    serve_all_nodes(daemon, call, group);
    return true;
  });
}

bool route_to_nodes(const Daemon& daemon, SignalCall& call) {
  return route_by_group(daemon, call, [&](const core::Group& group, const std::string& task) {
    if (has_ended(group.run.state)) return false;
    serve_all_nodes(daemon, call, group, task);
    return true;
  });
}

bool route_to_nodes(const Daemon& daemon, ReadLogsCall& call) {
  return route_by_group(daemon, call, [&](const core::Group& group, const std::string& task) {
    call.request.follow() ? say_what_is_followed(call, group, task)
                          : serve_all_nodes(daemon, call, group, task);
    return !call.request.follow();
  });
}

bool route_to_nodes(const Daemon& daemon, TakeStacksCall& call) {
  return route_by_group(daemon, call, [&](const core::Group& group, const std::string& task) {
    if (has_ended(group.run.state)) return false;
    serve_all_nodes(daemon, call, group, task);
    return true;
  });
}

bool route_to_nodes(const Daemon& daemon, GetStacksCall& call) {
  return route_by_group(daemon, call, [&](const core::Group& group, const std::string&) {
    serve_all_nodes(daemon, call, group);
    return true;
  });
}

bool route_to_nodes(const Daemon& daemon, TakeProfileCall& call) {
  return route_by_group(daemon, call, [&](const core::Group& group, const std::string& task) {
    if (has_ended(group.run.state)) return false;
    serve_all_nodes(daemon, call, group, task, profile_duration(call.request));
    return true;
  });
}

}  // namespace tether::server
