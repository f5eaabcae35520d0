#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "daemon/core/core.h"
#include "daemon/runtime/loop/call.h"
#include "daemon/runtime/loop/loop.h"
#include "daemon/store/store.h"

namespace tether::runtime {

// Carries the core's changes to the store. One batch is committed at a time, on a thread of its
// own, and the next gathers meanwhile. A batch that fails is kept, and tried again with the next.
class Journal {
 public:
  // Called after each try, before those who wait for it. If it failed, the hook may take groups out
  // of the batch.
  using Hook = std::function<void(core::Changes& batch, const std::optional<core::Refusal>& error)>;

  Journal(Loop& loop, core::Core& core, store::Store& store, Hook on_tried)
      : loop_(loop),
        core_(core),
        store_(store),
        on_tried_(std::move(on_tried)),
        retry_(loop),
        delay_(loop) {}

  // To be called after each step of the core.
  void commit_soon();

  // Runs `action` once the changes so far have been committed, or that has been tried and failed.
  void when_tried(Action action);
  // Runs `action` once they have been committed, however long that takes.
  void when_stored(Action action);

  // Why the last commit failed, if it did.
  const std::optional<core::Refusal>& error() const { return error_; }

  // Runs `work` with the store on its thread, in turn with the commits, and `done` on the loop.
  template <typename Work, typename Done>
  void use_store(Call& call, Work work, Done done) {
    offload(
        loop_, thread_, call, [this, work = std::move(work)] { return work(store_); },
        std::move(done));
  }

 private:
  struct Waiting {
    std::vector<Action> tried;
    std::vector<Action> stored;
  };

  void wait_for_next(std::vector<Action>& waiting, Action action);
  void commit();
  void on_committed(std::optional<core::Refusal> error);

  Loop& loop_;
  core::Core& core_;
  store::Store& store_;
  Hook on_tried_;
  Timer retry_;
  Timer delay_;
  std::optional<core::Refusal> error_;
  bool posted_ = false;
  bool busy_ = false;
  core::Changes batch_;  // The store's thread has it while `busy_`.
  Waiting for_batch_;
  Waiting for_next_;
  Workers thread_{1};
};

}  // namespace tether::runtime
