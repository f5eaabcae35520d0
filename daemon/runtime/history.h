#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <set>

#include "daemon/driver/journal.h"
#include "daemon/runtime/home/layout.h"
#include "daemon/runtime/loop/call.h"
#include "daemon/runtime/store_thread.h"
#include "daemon/runtime/stored_groups.h"
#include "daemon/store/store.h"

namespace tether::runtime {

// Groups that have ended: reading them back, and deleting them when asked to or past the limits.
class History {
 public:
  // `in_use` names the groups whose logs someone is still to read.
  History(Loop& loop, driver::Journal& journal, StoreThread& store, Layout layout,
          store::HistoryLimits limits, std::function<std::set<core::GroupId>()> in_use);
  ~History() { is_closing_ = true; }

  // Runs `work` with a store::Reader off the loop, and `done` with its result on it.
  template <typename Work, typename Done>
  void read(Call& call, Work work, Done done) {
    offload(
        loop_, reading_, call, [this, work = std::move(work)] { return work(reader()); },
        std::move(done));
  }

  // Both refuse the call if the store has no such group. It may be a live one, as last stored.
  void load(Call& call, const core::Target& target, const TaskChoice& choice,
            std::function<void(LoadedGroup)> done);
  void load_run(Call& call, const core::Target& target, std::function<void(core::GroupRun)> done);

  // `done` is called when it is forgotten. Its logs are gone by then too, unless they take long.
  void remove(Call& call, core::GroupId id, Action done);

  // The one thread that takes files out of the groups' folders.
  Workers& deleter() { return deleting_; }

  // The group is not pruned while the result is held, which must not outlive this.
  Hold spare(core::GroupId id);

  void set_limits(const store::HistoryLimits& limits) {
    limits_ = limits;
    prune_soon();
  }

  // To be called when the history may have grown.
  void prune_soon();

 private:
  store::Reader& reader();
  void prune();
  void empty_trash(Call& call, const Action& on_logs_gone);
  void delete_logs(core::GroupId id) const;
  void delete_rows(Call& call, std::vector<core::GroupId> ids);
  void rest_soon();

  Loop& loop_;
  driver::Journal& journal_;
  StoreThread& store_;
  Layout layout_;
  store::HistoryLimits limits_;
  std::function<std::set<core::GroupId>()> in_use_;
  std::multiset<core::GroupId> spared_;
  Timer prune_timer_;
  Timer rest_timer_;
  std::atomic<bool> is_closing_ = false;
  bool pruning_ = false;
  bool grown_ = false;

  // These two belong to `reading_`.
  std::optional<store::Reader> reader_;
  StoredGroups groups_;

  Workers reading_{1};
  Workers deleting_{1};
};

}  // namespace tether::runtime
