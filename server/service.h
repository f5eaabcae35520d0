#pragma once

#include "daemon/cluster/cluster.h"
#include "server/end_hook.h"
#include "server/metrics/metrics.h"
#include "server/metrics/metrics_server.h"
#include "server/options.h"
#include "server/rpc/exchange.h"
#include "server/service_manager.h"
#include "server/transport/listener.h"
#include "server/transport/transport.h"

namespace tether::server {

// The parts of a running daemon, in the order in which they need each other.
class Service {
 public:
  // `signals` is a signalfd.
  Service(const Options& options, const runtime::Config& config, common::Fd signals);

  // `starter` and `activated` may be empty. Returns whether any group is still live.
  bool run(common::Fd starter, common::Fd activated);

 private:
  void serve();
  void take_signals();
  void reload();

  const Options& options_;
  const runtime::Config& config_;  // As it was at the start.
  runtime::Loop loop_;
  common::Fd signals_;
  runtime::Watch signal_watch_;
  ServiceManager manager_;
  Access access_;
  runtime::Supervisor supervisor_;
  runtime::Lifetime::Options life_;
  std::optional<runtime::Lifetime> lifetime_;
  std::optional<cluster::Cluster> cluster_;
  EndHook end_hook_;
  Metrics metrics_;
  std::optional<MetricsServer> metrics_server_;
  std::optional<Daemon> daemon_;
  std::optional<Transport> transport_;
  std::optional<Listener> listener_;
};

}  // namespace tether::server
