#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "daemon/cluster/etcd.h"
#include "daemon/core/model/node.h"
#include "daemon/runtime/loop/loop.h"

namespace tether::cluster {

// One node in etcd: its lease, its keys, and its watch of the job's folder. Two threads keep these
// up through any outage. All else, the callbacks too, is on the loop.
class Presence {
 public:
  struct Callbacks {
    std::function<void(std::string)> on_address;  // Once, before the others.
    // As Etcd::OnChanges, and which keys these are.
    std::function<void(std::vector<Change>, std::int64_t listed_at, core::Hearing)> on_changes;
    std::function<void(core::Time)> on_renewed;  // The lease counts from no earlier than that.
    runtime::Action on_lapsed;
    std::function<void(const EtcdError&)> on_error;
    runtime::Action on_written;
  };

  // In the job's folder, the names of the public keys sort from here on, after those of the nodes.
  static constexpr const char* kFirstPublicName = "public/";

  // A node that `is_on_roster` is not given a new lease when its old one has ended.
  Presence(runtime::Loop& loop, const core::Rendezvous& rendezvous, core::NodeId id,
           std::string folder, bool is_on_roster, Callbacks callbacks);
  ~Presence();

  void note_on_roster();
  void listen(core::Hearing hearing);
  // Sets a key of this node. Values that come quickly may be skipped, but never the last. Keys that
  // wait to be written go in the order of their names.
  void publish(const std::string& key, std::string value);
  // Sets another key, unless another node has.
  void propose(GuardedPut put);
  bool is_written() const;

 private:
  struct Value {
    std::string wanted;
    std::string written;
  };
  using Values = std::map<std::string, Value>;

  Values::iterator next_to_write();
  void forget_writes();
  void write(const std::stop_token& stop);
  void write_once(std::unique_lock<std::mutex>& lock);
  void renew(std::unique_lock<std::mutex>& lock);
  void watch(const std::stop_token& stop);
  void recover(const EtcdError& error, const std::stop_token& stop);
  void tell(std::function<void(const Callbacks&)> news);

  runtime::Loop& loop_;
  const core::Rendezvous rendezvous_;
  const std::int64_t lease_;
  const std::string folder_;
  const std::shared_ptr<const Callbacks> callbacks_;
  Etcd etcd_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  bool is_on_roster_;
  bool has_lapsed_ = false;
  bool has_hidden_renewal_ = false;  // The last renewal was not told of, since writes were failing.
  bool is_behind_ = false;           // Its last write has failed.
  std::chrono::steady_clock::time_point renew_at_;
  // A write that has failed may land after a later one, so until then each renewal writes again.
  std::chrono::steady_clock::time_point rewrites_until_;
  Values values_;
  bool has_key_ = false;  // It has written under its present lease.
  bool watches_all_;
  bool lists_all_ = false;  // The next time, even if it does not watch all.
  std::stop_source following_;
  std::optional<GuardedPut> proposal_;

  std::jthread watcher_;
  std::jthread writer_;
};

}  // namespace tether::cluster
