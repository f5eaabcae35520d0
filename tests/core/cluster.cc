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
    for (const auto& [machine, hearing] : watchers_)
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
  if (announcements_.erase(ids_.at(&machine)) > 0)
    tell_all({.announcements = {{.id = ids_.at(&machine)}}});
  return settle();
}

void Cluster::serve(Machine& machine, const EtcdRequest::Open& open) {
  ids_[&machine] = open.node;
  watchers_.emplace(&machine, Hearing::public_keys);
  serve(machine,
        EtcdRequest::Listen{open.is_on_roster ? Hearing::all_keys : Hearing::all_keys_once});
  machine.post(EtcdNews{kFirst, EtcdNews::Renewed{now().time}});
}

void Cluster::serve(Machine& machine, const EtcdRequest::Listen& listen) {
  if (!watchers_.contains(&machine)) return;
  watchers_[&machine] = listen.hearing;
  EtcdNews::Keys all{.verdicts = verdicts_, .listed_at = revision_, .hearing = listen.hearing};
  for (const auto& [id, key] : keys_) {
    if (listen.hearing != Hearing::public_keys) all.nodes.push_back(key);
  }
  for (const auto& [id, announcement] : announcements_)
    all.announcements.push_back({id, announcement});
  machine.post(EtcdNews{kFirst, std::move(all)});
}

void Cluster::serve(Machine& machine, const EtcdRequest::Publish& publish) {
  if (!watchers_.contains(&machine)) return;
  const NodeId id = ids_.at(&machine);
  EtcdNews::NodeKey& key = keys_[id];
  if (const bool is_new = !key.node;
      is_new || store::encode(*key.node) != store::encode(publish.node)) {
    ++revision_;
    key = {id, publish.node, is_new ? revision_ : key.created, revision_};
    tell_all({.nodes = {key}});
    if (is_new) serve(machine, EtcdRequest::Listen{Hearing::all_keys_once});
  }
  if (publish.announcement &&
      store::encode(announcements_[id]) != store::encode(*publish.announcement)) {
    announcements_[id] = *publish.announcement;
    tell_all({.announcements = {{id, publish.announcement}}});
  }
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
    if (!watchers_.contains(machine)) continue;
    if (!keys.nodes.empty() && watchers_.at(machine) != Hearing::all_keys) continue;
    ++watch_events;
    machine->post(EtcdNews{kFirst, keys});
  }
}

}  // namespace tether::core
