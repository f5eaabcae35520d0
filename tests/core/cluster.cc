#include "tests/core/cluster.h"

#include <algorithm>

#include "daemon/store/codec.h"

namespace tether::core {

Cluster::Cluster() {
  etcd = [this](Machine& machine, const EtcdRequest& request) {
    std::visit([&](const auto& what) { serve(machine, what); }, request.what);
  };
}

Lines Cluster::arrives(Machine& machine, TaskSpec task, GroupSpec spec) {
  spec.rendezvous = rendezvous;
  if (&machine != &c) spec.rendezvous->node_rank = &machine == &a ? 0 : 1;
  if (rendezvous.host.empty())
    spec.rendezvous->host = &machine == &a ? "a" : &machine == &b ? "b" : "c";
  return machine.submit({job("rank", std::move(task))}, std::move(spec));
}

void Cluster::both_arrive(const GroupSpec& spec) {
  arrives(a, {}, spec);
  arrives(b, {}, spec);
}

void Cluster::renews(Machine& machine) {
  machine.send(EtcdNews{kFirst, EtcdNews::Renewed{now().time}});
}

Lines Cluster::passes(Duration duration) {
  Lines all;
  for (; duration > Duration{}; duration -= 1s) {
    for (Machine* machine : watchers_)
      machine->post(EtcdNews{kFirst, EtcdNews::Renewed{now().time}});
    settle();
    for (const std::string& line : after(1s).lines)
      all.lines.push_back(line.substr(line.find(' ') + 1));
  }
  return all;
}

Lines Cluster::lease_ends(Machine& machine) {
  loses_etcd(machine);
  keys_.erase(ids_.at(&machine));
  tell_all({.nodes = {{.id = ids_.at(&machine), .modified = ++revision_}}});
  return settle();
}

void Cluster::serve(Machine& machine, const EtcdRequest::Open& open) {
  ids_[&machine] = open.node;
  watchers_.insert(&machine);
  EtcdNews::Keys all{.verdicts = verdicts_, .listed_at = revision_};
  for (const auto& [id, key] : keys_) all.nodes.push_back(key);
  machine.post(EtcdNews{kFirst, std::move(all)});
  machine.post(EtcdNews{kFirst, EtcdNews::Renewed{now().time}});
}

void Cluster::serve(Machine& machine, const EtcdRequest::Publish& publish) {
  if (!watchers_.contains(&machine)) return;
  EtcdNews::NodeKey& key = keys_[ids_.at(&machine)];
  if (key.node && store::encode(*key.node) == store::encode(publish.node)) return;
  ++revision_;
  key = {ids_.at(&machine), publish.node, key.node ? key.created : revision_, revision_};
  tell_all({.nodes = {key}});
}

void Cluster::serve(Machine& machine, const EtcdRequest::Propose& propose) {
  const bool is_too_late = std::ranges::any_of(verdicts_, [&](const EtcdNews::VerdictKey& key) {
    return key.verdict.attempt == propose.verdict.attempt;
  });
  if (!watchers_.contains(&machine) || is_too_late) return;
  verdicts_.push_back({propose.convener, propose.verdict, ++revision_});
  tell_all({.verdicts = {verdicts_.back()}});
}

void Cluster::tell_all(const EtcdNews::Keys& keys) {
  for (Machine* machine : {&a, &b, &c}) {
    if (watchers_.contains(machine)) machine->post(EtcdNews{kFirst, keys});
  }
}

}  // namespace tether::core
