#pragma once

#include <functional>
#include <string>

#include "daemon/cluster/presence.h"
#include "daemon/core/model/effects.h"
#include "daemon/core/model/events.h"

namespace tether::cluster {

// Translates between one group's requests and news, and the keys of its job in etcd.
class Session {
 public:
  // Neither callback is called from inside a method. `on_written` says that is_written() may hold.
  Session(runtime::Loop& loop, core::GroupId group, const core::EtcdRequest::Open& open,
          std::function<void(core::EtcdNews)> on_news, runtime::Action on_written);

  void listen(core::Hearing hearing) { presence_.listen(hearing); }
  void publish(const core::EtcdRequest::Publish& request);
  void propose(const core::EtcdRequest::Propose& proposal);
  // Whether what was published last has been written, or cannot be.
  bool is_written() const { return is_failing_ || presence_.is_written(); }

 private:
  Presence::Callbacks callbacks(runtime::Action on_written);
  core::EtcdNews::Keys read(const std::vector<Change>& changes, std::int64_t listed_at) const;

  const core::GroupId group_;
  const core::NodeId node_;
  const std::string folder_;
  const std::function<void(core::EtcdNews)> on_news_;
  bool is_failing_ = false;
  Presence presence_;
};

}  // namespace tether::cluster
