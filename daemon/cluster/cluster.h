#pragma once

#include <functional>
#include <map>
#include <memory>

#include "daemon/runtime/supervisor.h"

namespace tether::cluster {

// Carries out the core's requests of etcd, with a session for each group that has a rendezvous.
class Cluster {
 public:
  // Make it before the supervisor recovers. `keep_daemon` gives a hold that delays the daemon's
  // exit.
  Cluster(runtime::Supervisor& supervisor, std::function<runtime::Hold()> keep_daemon);
  ~Cluster();

 private:
  struct Entry;
  struct Leaving;

  void open(core::GroupId id, const core::EtcdRequest::Open& request);
  void perform(const core::EtcdRequest& request);
  void depart(const core::Group& group);
  void drop_after(core::GroupId id, core::Duration delay);

  runtime::Supervisor& supervisor_;
  std::function<runtime::Hold()> keep_daemon_;
  std::map<core::GroupId, std::unique_ptr<Entry>> entries_;
  std::map<core::GroupId, std::unique_ptr<Leaving>> leaving_;
  runtime::Hold requests_;
};

}  // namespace tether::cluster
