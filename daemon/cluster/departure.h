#pragma once

#include <memory>
#include <set>
#include <string>
#include <thread>

#include "daemon/cluster/etcd.h"
#include "daemon/core/model/group.h"
#include "daemon/runtime/loop/loop.h"

namespace tether::cluster {

// The last use of a private etcd, by a node whose group has its outcome. The etcd must stay until
// all nodes have read the verdict. So each of the others writes a key to say that it has left, and
// the host waits for those keys.
class Departure {
 public:
  // `group` must have a roster. `on_done` is called on the loop, unless this is destroyed first.
  Departure(runtime::Loop& loop, const core::Group& group, runtime::Action on_done);
  ~Departure();

 private:
  void run(const std::stop_token& stop);
  void await_others();
  void finish();

  runtime::Loop& loop_;
  const std::string folder_;
  const std::string own_key_;  // Empty on the host.
  std::set<std::string> awaited_keys_;
  const std::shared_ptr<runtime::Action> on_done_;
  Etcd etcd_;
  std::jthread thread_;
};

}  // namespace tether::cluster
