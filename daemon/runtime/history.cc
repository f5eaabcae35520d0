#include "daemon/runtime/history.h"

#include "common/os/remove_tree.h"
#include "daemon/runtime/loop/errand.h"
#include "daemon/runtime/loop/log.h"

namespace tether::runtime {
namespace {

using namespace std::chrono_literals;

// Groups that end close together are pruned together.
constexpr auto kPruneDelay = 500ms;

}  // namespace

History::History(Loop& loop, driver::Journal& journal, StoreThread& store, Layout layout,
                 store::HistoryLimits limits, std::function<std::set<core::GroupId>()> in_use)
    : loop_(loop),
      journal_(journal),
      store_(store),
      layout_(std::move(layout)),
      limits_(limits),
      in_use_(std::move(in_use)),
      prune_timer_(loop) {}

store::Reader& History::reader() {
  if (reader_) return *reader_;
  // SQLite opens its files by their paths, which may be another daemon's by now.
  if (layout_.folder->check_lost()) {
    throw core::Refusal{core::Refusal::Code::not_found, "the daemon's home " + layout_.home.folder +
                                                            " has been removed or replaced"};
  }
  reader_.emplace(layout_.database());
  return *reader_;
}

void History::load(Call& call, const core::Target& target,
                   std::function<void(std::shared_ptr<const core::Group>)> done) {
  const auto work = [this, target](store::Reader& reader) {
    const std::optional<core::GroupId> id = reader.find(target);
    if (id && last_loaded_ && last_loaded_->id() == id && has_ended(last_loaded_->run.state)) {
      return last_loaded_;
    }
    std::optional<core::StoredGroup> stored = id ? reader.load(*id) : std::nullopt;
    if (!stored) throw target.not_found();
    return last_loaded_ = std::make_shared<const core::Group>(assemble(std::move(*stored)));
  };
  read(call, work, std::move(done));
}

void History::remove(Call& call, core::GroupId id, Action done) {
  const auto forget = [this, &call, id, done = std::move(done)](bool) {
    store_.use(
        call, [id](store::Store& store) { return store.remove(id); },
        [this, &call, id, done](bool removed) {
          if (!removed) throw core::Target{.id = id}.not_found();
          empty_trash(call, done);
        });
  };
  // The commit of a group's end may start a read of it, for `on_end`. That must come first.
  journal_.when_tried(call.guard([this, &call, forget] {
    offload(
        loop_, reading_, call, [] { return true; }, forget);
  }));
}

Hold History::spare(core::GroupId id) {
  return hold_until([this, entry = spared_.insert(id)] {
    spared_.erase(entry);
    prune_soon();
  });
}

void History::empty_trash(Call& call, const Action& done) {
  const auto delete_logs = [this](const std::vector<core::GroupId>& ids) {
    for (const core::GroupId id : ids) {
      if (const auto error = os::remove_tree(layout_.group_folder(id))) {
        log(LogLevel::warning, layout_.folder->unpinned(*error));
      }
    }
    return ids;
  };
  const auto take_out = [this, &call, done](const std::vector<core::GroupId>& ids) {
    if (ids.empty()) return done();
    store_.use(
        call,
        [ids](store::Store& store) {
          store.take_out(ids);
          return true;
        },
        [done](bool) { done(); });
  };
  store_.use(
      call, [](store::Store& store) { return store.trash(); },
      [this, &call, delete_logs, take_out](const std::vector<core::GroupId>& ids) {
        offload(
            loop_, deleting_, call, [delete_logs, ids] { return delete_logs(ids); }, take_out);
      });
}

void History::prune_soon() {
  grown_ = true;
  const core::Time soon = now().time + kPruneDelay;
  if (!pruning_ && prune_timer_.due().value_or(core::Time::max()) > soon) {
    prune_timer_.start(soon, [this] { prune(); });
  }
}

void History::prune() {
  pruning_ = true;
  grown_ = false;
  auto again_at = std::make_shared<std::optional<core::WallTime>>();
  const auto errand = std::make_shared<Errand>([this, again_at](const auto& refusal) {
    if (refusal)
      log(LogLevel::warning, std::string{"cannot prune the history: "} + refusal->what());
    pruning_ = false;
    if (*again_at) {
      // The wall clock may be set meanwhile, so no wait is very long.
      prune_timer_.start(std::min<core::Duration>(**again_at - now().wall, 24h),
                         [this] { prune(); });
    }
    if (grown_) prune_soon();
  });
  std::set<core::GroupId> spared = in_use_();
  spared.insert(spared_.begin(), spared_.end());
  store_.use(
      *errand,
      [limits = limits_, spared = std::move(spared)](store::Store& store) {
        return store.prune(limits, now().wall, spared);
      },
      [this, &call = *errand, again_at](const store::Store::Pruned& pruned) {
        *again_at = pruned.again_at;
        empty_trash(call, [&call] { call.finish(); });
      });
}

}  // namespace tether::runtime
