#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <vector>

#include "daemon/core/model/spec.h"

namespace tether::cluster {

struct Change {
  std::string key;
  std::optional<std::string> value;  // None: it has been deleted.
  std::int64_t created = 0;          // These two are revisions.
  std::int64_t modified = 0;
};

// A write that must not come after another.
struct GuardedPut {
  std::string key;
  std::string value;
  // If there is a folder, no key below it may be later than `revision`. Else `key` must not exist.
  std::string folder;
  std::int64_t revision = 0;

  bool operator==(const GuardedPut&) const = default;
};

// Where in a folder a list, and a watch, begin. The names that sort before these are left out.
struct FirstNames {
  std::string listed;
  std::string watched;
};

class EtcdError : public std::runtime_error {
 public:
  explicit EtcdError(const std::string& text, bool is_lasting = false)
      : std::runtime_error(text), is_lasting_(is_lasting) {}

  // etcd and this node do not accept each other, so to try again would not help.
  bool is_lasting() const { return is_lasting_; }

 private:
  bool is_lasting_;
};

// Blocking calls to an etcd cluster, from any thread. Each throws EtcdError if it fails, and the
// next one then tries the cluster's next member.
class Etcd {
 public:
  explicit Etcd(const core::Rendezvous& rendezvous);
  ~Etcd();

  // Fine on a lease that exists.
  void grant(std::int64_t lease, core::Duration length);
  // False if the lease has ended.
  bool keep_alive(std::int64_t lease);
  // Returns the revision.
  std::int64_t put(const std::string& key, const std::string& value, std::int64_t lease);
  void put(const GuardedPut& put, std::int64_t lease);

  // Tells of all keys below `folder` as they are, with the revision, and then of each change, with
  // 0. It ends only by throwing, or when `stop` is requested.
  using OnChanges = std::function<void(std::vector<Change>, std::int64_t listed_at)>;
  void follow(const std::string& folder, const OnChanges& on_changes, const FirstNames& first = {},
              const std::stop_token& stop = {});

  // Fails the calls that are under way, and all later ones.
  void close();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tether::cluster
