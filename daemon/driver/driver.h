#pragma once

#include <map>
#include <optional>
#include <set>

#include "daemon/driver/host.h"
#include "daemon/driver/journal.h"

namespace tether::driver {

// Steps the core and keeps to "commit, then act": it decides which effects wait for which commit.
// It also gathers the keepers' reports for a new daemon. It has no I/O of its own, so tetherd and
// the simulation run this same code.
class Driver {
 public:
  Driver(Host& host, core::Settings settings);

  // Takes over from the last daemon. No request may come before `done`.
  void recover(core::Restored restored, Action done);
  bool is_recovering() const { return recovery_.has_value(); }

  // Throws core::Refusal for a request that cannot be met.
  core::Answer step(core::Event event);
  // A keeper's report goes here, and not to step().
  void on_report(core::AttemptReport report);

  const core::Core& core() const { return core_; }
  Journal& journal() { return journal_; }

 private:
  struct Recovery {
    std::set<core::AttemptKey> unheard;
    std::map<core::AttemptKey, core::AttemptReport> reports;
    Action done;
  };

  void launch(core::Launch launch);
  void on_tried(core::Changes& batch, const std::optional<core::Refusal>& error);
  void await_reports();
  void finish_recovery();

  Host& host_;
  core::Core core_;
  Journal journal_;
  std::optional<core::Time> tick_at_;
  std::optional<Recovery> recovery_;
};

}  // namespace tether::driver
