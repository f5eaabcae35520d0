#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "daemon/core/model/types.h"
#include "daemon/runtime/loop/caller.h"
#include "daemon/runtime/loop/loop.h"

namespace tether::runtime {

// Keeps something going for as long as it is held.
using Hold = std::shared_ptr<void>;

inline Hold hold_until(Action release) {
  return {nullptr, [release = std::move(release)](void*) { release(); }};
}

// Something that was asked for and takes several turns of the loop. It is over once it has been
// finished or refused, or its client has gone.
class Call : public std::enable_shared_from_this<Call> {
 public:
  virtual ~Call() = default;

  Caller caller;

  bool is_over() const { return over_; }
  void finish() { end(std::nullopt); }
  void refuse(const core::Refusal& refusal) { end(refusal); }

  // Keeps `hold` until the call is over.
  void keep(Hold hold) {
    if (!over_) holds_.push_back(std::move(hold));
  }

  // Wraps `step` so that it can be called later. The result does nothing if the call is over by
  // then, and refuses the call if `step` throws.
  template <typename Step>
  auto guard(Step step) {
    return [self = shared_from_this(), step = std::move(step)](auto&&... arguments) mutable {
      if (self->over_) return;
      try {
        step(std::forward<decltype(arguments)>(arguments)...);
      } catch (const core::Refusal& refusal) {
        self->refuse(refusal);
      }
    };
  }

 protected:
  virtual void on_end(const std::optional<core::Refusal>& refusal) = 0;

 private:
  void end(const std::optional<core::Refusal>& refusal) {
    if (std::exchange(over_, true)) return;
    const std::vector<Hold> released = std::move(holds_);
    on_end(refusal);
  }

  bool over_ = false;
  std::vector<Hold> holds_;
};

// Runs `work` on one of `workers`, then `done` with its result on the loop. If `work` throws, the
// call is refused.
template <typename Work, typename Done>
void offload(Loop& loop, Workers& workers, Call& call, Work work, Done done) {
  // Both closures are moved back, so that what they hold is let go on the loop.
  workers.post([&loop, self = call.shared_from_this(), work = std::move(work),
                done = call.guard(std::move(done))]() mutable {
    std::optional<decltype(work())> result;
    std::optional<core::Refusal> refusal;
    try {
      result = work();
    } catch (const core::Refusal& error) {
      refusal = error;
    } catch (const std::exception& error) {
      refusal = core::Refusal{core::Refusal::Code::internal, error.what()};
    }
    loop.post([self = std::move(self), work = std::move(work), done = std::move(done),
               result = std::move(result), refusal = std::move(refusal)]() mutable {
      if (result) done(std::move(*result));
      if (refusal) self->refuse(*refusal);
    });
  });
}

}  // namespace tether::runtime
