// PrivateEtcd runs the etcd of a group whose nodes have no outside one. Every node that may be its
// host starts the helper job, which exits at once on the others. The group ends only when the etcd
// and its files are gone, so the next run can use the same port.
#pragma once

#include <optional>

#include "daemon/core/context/helper_jobs.h"

namespace tether::core {

class PrivateEtcd {
 public:
  explicit PrivateEtcd(Context& context) : context_(context) {}

  // Starts the etcd with the group, and sees to its end once the group has an outcome.
  void review(const Group& group);
  // Returns an error if the etcd has failed while it was needed.
  std::optional<EtcdNews> on_report(const Group& group, const AttemptReport& report);
  void on_other_nodes_left(const Group& group);
  void on_overdue(const Group& group) { runner(group).cut_short(); }

  // For a new daemon.
  void restore(const Group& group, bool rebooted);
  // For a group that is about to be forgotten.
  void call_off(const Group& group) { runner(group).call_off(); }

 private:
  JobRunner runner(const Group& group);

  Context& context_;
};

}  // namespace tether::core
