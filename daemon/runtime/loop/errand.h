#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "daemon/runtime/loop/call.h"

namespace tether::runtime {

// A call that the daemon makes itself, for work that no client has asked for.
class Errand : public Call {
 public:
  // Called when the errand is finished, or with the reason when it is refused.
  using OnEnd = std::function<void(const std::optional<core::Refusal>&)>;

  explicit Errand(OnEnd on_end = nullptr) : on_end_(std::move(on_end)) {}

 private:
  void on_end(const std::optional<core::Refusal>& refusal) override {
    if (on_end_) on_end_(refusal);
  }

  OnEnd on_end_;
};

// Runs `work` on one of `workers`, then `done` with its result on the loop, unless `work` throws.
template <typename Work, typename Done>
void offload(Loop& loop, Workers& workers, Work work, Done done) {
  offload(loop, workers, *std::make_shared<Errand>(), std::move(work), std::move(done));
}

}  // namespace tether::runtime
