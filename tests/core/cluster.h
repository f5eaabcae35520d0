// Several machines, and an etcd that answers at once. Each runs one rank of its group 1.
#pragma once

#include <map>

#include "tests/core/transcript.h"

namespace tether::core {

class Cluster : public testing::Test, public World {
 protected:
  Cluster();

  // `a` and `b` ask for the node ranks 0 and 1, and `c` for none.
  Lines arrives(Machine& machine, TaskSpec task = {}, GroupSpec spec = {});
  void both_arrive(const GroupSpec& spec = {});
  // After the first time, leases are renewed only when a test says so.
  void renews(Machine& machine);
  // Lets time pass, while the machines that reach etcd renew their leases. The lines have no times.
  Lines passes(Duration duration);
  void loses_etcd(Machine& machine) { watchers_.erase(&machine); }
  Lines lease_ends(Machine& machine);

  int watch_events = 0;
  Rendezvous rendezvous{
      .endpoints = {"etcd:2379"}, .job = "job", .nodes = 2, .timeout = 20s, .lease = 30s};
  Machine a{*this, "a: "};
  Machine b{*this, "b: "};
  Machine c{*this, "c: "};

 private:
  void serve(Machine& machine, const EtcdRequest::Open& open);
  void serve(Machine& machine, const EtcdRequest::Listen& listen);
  void serve(Machine& machine, const EtcdRequest::Publish& publish);
  void serve(Machine& machine, const EtcdRequest::Propose& propose);
  void serve(Machine& machine, const EtcdRequest::Close& /*close*/) { watchers_.erase(&machine); }
  void tell_all(const EtcdNews::Keys& keys);

  std::int64_t revision_ = 1;
  std::map<Machine*, NodeId> ids_;
  std::map<Machine*, Hearing> watchers_;
  std::map<NodeId, EtcdNews::NodeKey> keys_;
  std::map<NodeId, Announcement> announcements_;
  std::vector<EtcdNews::VerdictKey> verdicts_;
};

}  // namespace tether::core
