#include "tests/sim/etcd.h"

#include <algorithm>

#include "daemon/store/codec.h"

namespace tether::sim {

using core::EtcdNews;

Etcd::SessionPtr Etcd::open(std::size_t machine, core::EtcdRequest::Open request,
                            std::function<void(News)> on_news) {
  auto session =
      std::make_shared<Session>(Session{machine, std::move(request), std::move(on_news)});
  if (session->open.is_on_roster) session->hearing = core::Hearing::all_keys;
  sessions_.push_back(session);
  tell(session, EtcdNews::Address{"10.0.0." + std::to_string(machine)});
  keep_up(session);
  return session;
}

void Etcd::listen(const SessionPtr& session, core::Hearing hearing) {
  session->hearing = hearing;
  send(session, [this](const SessionPtr& listener) { list(listener); });
}

void Etcd::publish(const SessionPtr& session, const core::EtcdRequest::Publish& request) {
  if (request.node.convener != core::NodeId{}) session->open.is_on_roster = true;
  session->wanted = request;
  send(session, [this](const SessionPtr& writer) { write(writer); });
}

void Etcd::propose(const SessionPtr& session, const core::EtcdRequest::Propose& proposal) {
  session->proposal = proposal;
  send(session, [this](const SessionPtr& writer) { write(writer); });
}

void Etcd::set_cut_off(std::size_t machine, bool is_cut_off) {
  if (!is_cut_off) cut_off_.erase(machine);
  if (is_cut_off) cut_off_.insert(machine);
  for (const auto& weak : sessions_) {
    const SessionPtr session = weak.lock();
    if (!session || session->machine != machine) continue;
    session->is_watching = false;
    if (!session->open.is_on_roster && session->hearing == core::Hearing::public_keys)
      session->hearing = core::Hearing::all_keys_once;
    const core::Time asked_at = world_.now().time;
    send(session, [this, asked_at](const SessionPtr& renewer) { renew(renewer, asked_at); });
  }
}

void Etcd::send(const SessionPtr& session, std::function<void(const SessionPtr&)> action) {
  world_.after(session->up.delay(world_),
               [this, weak = std::weak_ptr{session}, action = std::move(action)] {
                 const SessionPtr sender = weak.lock();
                 if (!sender) return;
                 if (cut_off_.contains(sender->machine))
                   return tell(sender, EtcdNews::Error{"etcd: no route"});
                 action(sender);
               });
}

void Etcd::tell(const SessionPtr& session, News news) {
  world_.after(session->down.delay(world_),
               [weak = std::weak_ptr{session}, news = std::move(news)] {
                 if (const SessionPtr listener = weak.lock()) listener->on_news(news);
               });
}

void Etcd::tell_watchers(const EtcdNews::Keys& keys) {
  for (const auto& weak : sessions_) {
    const SessionPtr session = weak.lock();
    if (session && session->is_watching && (session->watches_all || keys.nodes.empty()))
      tell(session, keys);
  }
}

void Etcd::keep_up(const SessionPtr& session) {
  const core::Time asked_at = world_.now().time;
  send(session, [this, asked_at](const SessionPtr& renewer) { renew(renewer, asked_at); });
  world_.after(session->open.rendezvous.lease / 6, [this, weak = std::weak_ptr{session}] {
    if (const SessionPtr alive = weak.lock()) keep_up(alive);
  });
}

// It also makes up for an outage: it lists the keys again, and writes what is still wanted.
void Etcd::renew(const SessionPtr& session, core::Time asked_at) {
  const core::NodeId lease = session->open.node;
  if (!session->is_watching) list(session);
  if (!leases_.contains(lease) && session->open.is_on_roster) {
    return tell(session, EtcdNews::LeaseEnded{});
  }
  session->has_key = session->has_key && leases_.contains(lease);
  const core::Time end = leases_[lease] = world_.now().time + session->open.rendezvous.lease;
  world_.after(session->open.rendezvous.lease, [this, lease, end] {
    if (leases_.contains(lease) && leases_.at(lease) == end) end_lease(lease);
  });
  tell(session, EtcdNews::Renewed{asked_at});
  write(session);
}

void Etcd::list(const SessionPtr& session) {
  EtcdNews::Keys keys{.listed_at = revision_, .hearing = session->hearing};
  if (session->hearing != core::Hearing::public_keys) {
    for (const auto& [id, key] : nodes_) keys.nodes.push_back(node_key(id));
  }
  for (const auto& [id, value] : announcements_)
    keys.announcements.push_back({id, store::decode<core::Announcement>(value).value()});
  for (const auto& [name, key] : verdicts_) keys.verdicts.push_back(verdict_key(name));
  tell(session, std::move(keys));
  session->is_watching = true;
  session->watches_all = session->hearing == core::Hearing::all_keys;
  if (!session->watches_all) session->hearing = core::Hearing::public_keys;
}

void Etcd::write(const SessionPtr& session) {
  const core::NodeId id = session->open.node;
  if (!leases_.contains(id)) return;
  if (session->wanted) {
    Key& key = nodes_[id];
    if (std::string value = store::encode(session->wanted->node); value != key.value) {
      ++revision_;
      key = {std::move(value), key.created != 0 ? key.created : revision_, revision_, id};
      tell_watchers({.nodes = {node_key(id)}});
    }
    if (!std::exchange(session->has_key, true) && !session->open.is_on_roster &&
        session->hearing != core::Hearing::all_keys) {
      listen(session, core::Hearing::all_keys_once);
    }
    if (const auto& announcement = session->wanted->announcement;
        announcement && announcements_[id] != store::encode(*announcement)) {
      announcements_[id] = store::encode(*announcement);
      ++revision_;
      tell_watchers({.announcements = {{id, announcement}}});
    }
  }
  if (const auto proposal = std::exchange(session->proposal, std::nullopt)) {
    const VerdictName name{proposal->convener, proposal->verdict.attempt};
    const auto is_later = [&](const auto& entry) {
      return entry.second.modified > proposal->latest_verdict;
    };
    if (proposal->latest_verdict ? std::ranges::any_of(verdicts_, is_later)
                                 : verdicts_.contains(name))
      return;
    verdicts_[name] = {
        .value = store::encode(proposal->verdict), .modified = ++revision_, .lease = id};
    tell_watchers({.verdicts = {verdict_key(name)}});
  }
}

void Etcd::end_lease(core::NodeId lease) {
  leases_.erase(lease);
  std::erase_if(verdicts_, [&](const auto& entry) { return entry.second.lease == lease; });
  if (nodes_.erase(lease) > 0) tell_watchers({.nodes = {{.id = lease, .modified = ++revision_}}});
  if (announcements_.erase(lease) > 0) tell_watchers({.announcements = {{.id = lease}}});
}

EtcdNews::NodeKey Etcd::node_key(core::NodeId id) const {
  const Key& key = nodes_.at(id);
  return {id, store::decode<core::Node>(key.value).value(), key.created, key.modified};
}

EtcdNews::VerdictKey Etcd::verdict_key(const VerdictName& name) const {
  const Key& key = verdicts_.at(name);
  return {name.first, store::decode<core::Verdict>(key.value).value(), key.modified};
}

}  // namespace tether::sim
