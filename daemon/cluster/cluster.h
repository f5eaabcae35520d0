#pragma once

#include <map>
#include <memory>

#include "daemon/runtime/lifetime.h"
#include "daemon/runtime/supervisor.h"

namespace tether::cluster {

// Keeps a session with etcd for each running group that has a rendezvous.
class Cluster {
 public:
  // Make it once the supervisor has recovered.
  Cluster(runtime::Supervisor& supervisor, runtime::Lifetime& lifetime);
  ~Cluster();

 private:
  struct Entry;

  void update(core::GroupId id);
  void drop_if_written(core::GroupId id);

  runtime::Supervisor& supervisor_;
  runtime::Lifetime& lifetime_;
  std::map<core::GroupId, std::unique_ptr<Entry>> entries_;
  runtime::Hold updates_;
};

}  // namespace tether::cluster
