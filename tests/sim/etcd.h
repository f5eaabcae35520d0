// A model of etcd, and of daemon/cluster's sessions with it. It holds the keys of one job.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "daemon/core/model/effects.h"
#include "daemon/core/model/events.h"
#include "tests/sim/world.h"

namespace tether::sim {

class Etcd {
 public:
  using News = decltype(core::EtcdNews::what);

  // It renews its lease and gets news for as long as its daemon holds it.
  struct Session {
    std::size_t machine = 0;
    core::EtcdRequest::Open open;
    std::function<void(News)> on_news;
    bool is_watching = false;
    bool watches_all = false;
    core::Hearing hearing = core::Hearing::public_keys;
    bool has_key = false;
    std::optional<core::EtcdRequest::Publish> wanted;
    std::optional<core::EtcdRequest::Propose> proposal;
    Lane up;
    Lane down;
  };
  using SessionPtr = std::shared_ptr<Session>;

  explicit Etcd(World& world) : world_(world) {}

  SessionPtr open(std::size_t machine, core::EtcdRequest::Open request,
                  std::function<void(News)> on_news);
  void listen(const SessionPtr& session, core::Hearing hearing);
  void publish(const SessionPtr& session, const core::EtcdRequest::Publish& request);
  void propose(const SessionPtr& session, const core::EtcdRequest::Propose& proposal);

  void set_cut_off(std::size_t machine, bool is_cut_off);

 private:
  struct Key {
    std::string value;  // As the real codec writes it.
    std::int64_t created = 0;
    std::int64_t modified = 0;
    core::NodeId lease{};
  };
  using VerdictName = std::pair<core::NodeId, std::uint32_t>;

  // Runs `action` at etcd, unless the session has gone or is cut off by then.
  void send(const SessionPtr& session, std::function<void(const SessionPtr&)> action);
  void tell(const SessionPtr& session, News news);
  void tell_watchers(const core::EtcdNews::Keys& keys);
  void keep_up(const SessionPtr& session);
  void renew(const SessionPtr& session, core::Time asked_at);
  void list(const SessionPtr& session);
  void write(const SessionPtr& session);
  void end_lease(core::NodeId lease);
  core::EtcdNews::NodeKey node_key(core::NodeId id) const;
  core::EtcdNews::VerdictKey verdict_key(const VerdictName& name) const;

  World& world_;
  std::int64_t revision_ = 1;
  std::map<core::NodeId, core::Time> leases_;  // When each ends.
  std::map<core::NodeId, Key> nodes_;
  std::map<core::NodeId, std::string> announcements_;
  std::map<VerdictName, Key> verdicts_;
  std::vector<std::weak_ptr<Session>> sessions_;
  std::set<std::size_t> cut_off_;
};

}  // namespace tether::sim
