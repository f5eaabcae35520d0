#pragma once

#include <string>

#include "daemon/driver/host.h"
#include "daemon/runtime/loop/call.h"
#include "daemon/runtime/loop/loop.h"
#include "daemon/store/store.h"

namespace tether::runtime {

// The store, and the one thread that writes to it. Work is done in the order in which it is given,
// and each `done` is called on the loop.
class StoreThread {
 public:
  // Throws if the database cannot be used.
  StoreThread(Loop& loop, std::string database) : loop_(loop), store_(std::move(database)) {}

  // Only before any work has been given.
  core::Snapshot snapshot() { return store_.snapshot(); }

  void commit(const core::Changes& batch, driver::Host::OnCommitted done);

  template <typename Work, typename Done>
  void use(Call& call, Work work, Done done) {
    offload(
        loop_, thread_, call, [this, work = std::move(work)] { return work(store_); },
        std::move(done));
  }

 private:
  Loop& loop_;
  store::Store store_;
  bool is_failing_ = false;  // Used on the loop.
  Workers thread_{1};
};

}  // namespace tether::runtime
