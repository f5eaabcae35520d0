#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "daemon/driver/host.h"

namespace tether::driver {

// Carries the core's changes to the store. One batch is committed at a time, and the next gathers
// meanwhile. A batch that fails is kept, and tried again together with the next.
class Journal {
 public:
  // Called after each try, before those who wait for it. If it failed, the hook may take groups out
  // of the batch.
  using Hook = std::function<void(core::Changes& batch, const std::optional<core::Refusal>& error)>;

  Journal(Host& host, core::Core& core, Hook on_tried)
      : host_(host), core_(core), on_tried_(std::move(on_tried)) {}

  // To be called after each step of the core.
  void commit_soon();

  // Runs `action` once the changes so far have been committed, or that has been tried and failed.
  void when_tried(Action action);
  // Runs `action` once they have been committed, however long that takes.
  void when_stored(Action action);

  // Why the last commit failed, if it did.
  const std::optional<core::Refusal>& error() const { return error_; }

 private:
  struct Waiting {
    std::vector<Action> tried;
    std::vector<Action> stored;
  };

  void wait_for_next(std::vector<Action>& waiting, Action action);
  void commit();
  void on_committed(std::optional<core::Refusal> error);

  Host& host_;
  core::Core& core_;
  Hook on_tried_;
  std::optional<core::Refusal> error_;
  bool is_delayed_ = false;
  bool is_posted_ = false;
  bool is_busy_ = false;
  core::Changes batch_;  // The host has it while `is_busy_`.
  Waiting for_batch_;
  Waiting for_next_;
};

}  // namespace tether::driver
