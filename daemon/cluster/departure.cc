#include "daemon/cluster/departure.h"

#include <fmt/format.h>

#include <condition_variable>
#include <mutex>

namespace tether::cluster {
namespace {

constexpr auto kDepartureRetryPause = std::chrono::milliseconds{250};

std::string departure_key(const std::string& folder, core::NodeId node) {
  return fmt::format("{}/{}", folder, number(node));
}

}  // namespace

Departure::Departure(runtime::Loop& loop, const core::Group& group, runtime::Action on_done)
    : loop_(loop),
      // It is outside the job's folder, so that no other node is told of these keys.
      folder_("/tether-left/" + group.spec.rendezvous->job),
      own_key_(group.run.etcd->is_serving() ? "" : departure_key(folder_, group.run.node->id)),
      on_done_(std::make_shared<runtime::Action>(std::move(on_done))),
      etcd_(*group.spec.rendezvous) {
  const core::Roster& roster = *group.roster();
  for (std::size_t rank = 0; rank < roster.nodes.size(); ++rank) {
    const bool is_lost = rank < group.peers->size() && group.peers->at(rank).is_lost;
    if (rank != roster.node_rank && !is_lost) {
      awaited_keys_.insert(departure_key(folder_, roster.nodes[rank].id));
    }
  }
  thread_ = std::jthread{[this](const std::stop_token& stop) { run(stop); }};
}

Departure::~Departure() {
  thread_.request_stop();
  etcd_.close();
}

void Departure::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    try {
      if (own_key_.empty()) {
        await_others();
      } else {
        etcd_.put(own_key_, "", 0);
      }
      return finish();
    } catch (const EtcdError&) {
      // If this node's key was the last, the etcd may have gone before it could answer.
      if (!own_key_.empty()) return finish();
      std::mutex mutex;
      std::unique_lock lock{mutex};
      std::condition_variable_any{}.wait_for(lock, stop, kDepartureRetryPause,
                                             [] { return false; });
    }
  }
}

void Departure::await_others() {
  if (awaited_keys_.empty()) return;
  etcd_.follow(folder_, [this](const std::vector<Change>& changes, std::int64_t) {
    for (const Change& change : changes) awaited_keys_.erase(change.key);
    if (awaited_keys_.empty()) finish();
  });
}

void Departure::finish() {
  loop_.post([weak = std::weak_ptr{on_done_}] {
    if (const auto on_done = weak.lock()) (*on_done)();
  });
}

}  // namespace tether::cluster
