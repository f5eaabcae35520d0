#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/core.h"

namespace tether::driver {

using Action = std::function<void()>;

// All that the driver needs of the world. tetherd's runtime is one host, and the simulation is
// another. No function calls back before it has returned.
class Host {
 public:
  enum class Timer { tick, commit_delay, commit_retry };
  using OnCommitted = std::function<void(std::optional<core::Refusal> error)>;

  virtual ~Host() = default;

  virtual core::Now now() = 0;
  // Runs `action` after all else that is ready to run.
  virtual void post(Action action) = 0;
  // A timer runs only the action that it was last started with.
  virtual void start_timer(Timer timer, core::Time at, Action action) = 0;
  virtual void cancel_timer(Timer timer) = 0;

  // The batch is left alone until `done` is called.
  virtual void commit(const core::Changes& batch, OnCommitted done) = 0;

  // A launch is sent to a keeper only at go_ahead(). A Stop that comes before that calls it off.
  virtual void prepare(core::Launch launch) = 0;
  virtual void go_ahead(const core::AttemptKey& key) = 0;
  // Removes the folder if it is empty, and then reports that the prepared attempt has succeeded.
  // If it is not, calls `otherwise`.
  virtual void try_rmdir(const core::AttemptKey& key, const std::string& folder,
                         Action otherwise) = 0;
  // For the effects that wait for no commit: all but Launch and ConfirmPort.
  virtual void perform(const core::Effect& effect) = 0;

  virtual void before_step(const core::Event& /*event*/) {}
  // Before the effects are carried out.
  virtual void after_step(const std::vector<core::Effect>& effects) = 0;
  // Each is called just before the group leaves the core.
  virtual void on_archived(const core::Group& /*group*/) {}
  virtual void on_submission_failed(core::GroupId id, const core::Refusal& error) = 0;
  // After a commit, when the ended groups in it have left the core.
  virtual void on_stored() {}
};

}  // namespace tether::driver
