// RPCs about the daemon itself.

#include <unistd.h>

#include "common/text.h"
#include "common/version.h"
#include "server/convert/to_proto.h"
#include "server/rpc/handlers.h"

namespace tether::server {

void serve(const Daemon& daemon, GetDaemonCall& call) {
  const common::Home& home = daemon.supervisor.layout().home;
  v1::GetDaemonResponse& response = call.response;
  response.set_pid(::getpid());
  response.set_address(home.address());
  response.set_home(home.folder);
  response.set_version(common::version());
  to_proto(daemon.started_at, *response.mutable_started_at());
  response.set_live_groups(static_cast<std::uint32_t>(daemon.supervisor.core().live_groups()));
  response.set_on_demand(daemon.lifetime.is_on_demand());
  for (const std::string& gpu : daemon.supervisor.core().settings().gpus) response.add_gpus(gpu);
  response.set_no_limits(daemon.supervisor.core().settings().no_quotas);
  response.set_multi_user(daemon.access.is_multi_user());
  response.set_remote_address(daemon.remote_address);
  response.set_metrics_address(daemon.metrics_address);
  response.set_caller(call.caller.account.name);
  response.set_caller_is_admin(call.caller.is_admin);
  response.set_can_schedule(true);
  if (const auto& error = daemon.supervisor.journal().error()) {
    response.set_store_error(common::to_utf8(error->what()));
  }
  call.finish();
}

void serve(const Daemon& daemon, ShutdownCall& call) {
  require_admin(call, "stop the daemon");
  call.response.set_pid(::getpid());
  daemon.lifetime.stop(call.request.keep_tasks(), call.guard([&] { call.finish(); }));
}

}  // namespace tether::server
