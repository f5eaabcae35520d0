#pragma once

#include "daemon/cluster/cluster.h"
#include "daemon/runtime/home/home_watch.h"
#include "daemon/runtime/logs/item_packer.h"
#include "daemon/runtime/unknown_tasks.h"
#include "server/hooks/end_hook.h"
#include "server/hooks/stuck_hook.h"
#include "server/metrics/metrics.h"
#include "server/metrics/metrics_server.h"
#include "server/nodes/answering.h"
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
  Service(const Options& options, const runtime::Layout& layout, const runtime::Config& config,
          common::Fd signals);

  // `starter` and `activated` may be empty. Returns whether any group is still live.
  bool run(common::Fd starter, common::Fd activated);

 private:
  void serve();
  void adopt(common::Fd client);
  void stop_listening();
  void restore_socket();
  void on_home_lost();
  void leave_lost_home();
  void take_signals();
  void reload();
  void apply(const runtime::Config& config, const Access& access);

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
  std::optional<runtime::LogShares> log_shares_;
  std::optional<runtime::AttemptPruner> pruner_;
  std::optional<runtime::ItemPacker> packer_;
  std::optional<ProfileJobs> profiles_;
  std::vector<runtime::UnknownTask> unknown_tasks_;
  std::shared_ptr<runtime::Hold> stopping_unknown_;
  cluster::Cluster cluster_{supervisor_, [this] { return lifetime_->hold_reading(); }};
  EndHook end_hook_;
  StuckHook stuck_hook_;
  Metrics metrics_;
  std::optional<MetricsServer> metrics_server_;
  std::optional<Daemon> daemon_;
  std::optional<Answering> answering_;
  std::optional<Transport> transport_;
  std::optional<Listener> listener_;
  std::optional<runtime::HomeWatch> home_watch_;
  runtime::Timer leaving_{loop_};
  // These may wait for a directory service. Each is started when it is first needed.
  std::optional<runtime::Workers> name_lookups_;
  std::optional<runtime::Workers> reloads_;
};

}  // namespace tether::server
