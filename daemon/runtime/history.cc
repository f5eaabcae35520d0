#include "daemon/runtime/history.h"

#include <dirent.h>
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include "common/os/remove_tree.h"
#include "daemon/runtime/loop/errand.h"
#include "daemon/runtime/loop/log.h"

namespace tether::runtime {
namespace {

using namespace std::chrono_literals;

// Groups that end close together are pruned together.
constexpr auto kPruneDelay = 500ms;
// How long the removal of a group waits for its logs to be gone.
constexpr auto kLongestRemoval = 20ms;
// After so long without a commit or a load, the memory that they have used is released.
constexpr auto kQuietTime = 2s;

}  // namespace

History::History(Loop& loop, driver::Journal& journal, StoreThread& store, Layout layout,
                 store::HistoryLimits limits, std::function<std::set<core::GroupId>()> in_use)
    : loop_(loop),
      journal_(journal),
      store_(store),
      layout_(std::move(layout)),
      limits_(limits),
      in_use_(std::move(in_use)),
      prune_timer_(loop),
      rest_timer_(loop) {}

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

void History::load(Call& call, const core::Target& target, const TaskChoice& choice,
                   std::function<void(LoadedGroup)> done) {
  rest_soon();
  const auto work = [this, target, choice](store::Reader& reader) {
    const std::optional<core::GroupId> id = reader.find(target);
    std::optional<LoadedGroup> loaded = id ? groups_.load(reader, *id, choice) : std::nullopt;
    if (!loaded) throw target.not_found();
    return std::move(*loaded);
  };
  read(call, work, std::move(done));
}

void History::load_run(Call& call, const core::Target& target,
                       std::function<void(core::GroupRun)> done) {
  const auto work = [target](store::Reader& reader) {
    const std::optional<core::GroupId> id = reader.find(target);
    std::optional<core::GroupRun> run = id ? reader.load_run(*id) : std::nullopt;
    if (!run) throw target.not_found();
    return std::move(*run);
  };
  read(call, work, std::move(done));
}

void History::rest_soon() {
  rest_timer_.start(kQuietTime, [this] {
    reading_.post([this] {
      groups_.clear();
      ::malloc_trim(0);
    });
  });
}

void History::remove(Call& call, core::GroupId id, Action done) {
  const auto forget = [this, &call, id, done = std::move(done)](bool) {
    store_.use(
        call, [id](store::Store& store) { return store.remove(id); },
        [this, &call, id, done](bool removed) {
          if (!removed) throw core::Target{.id = id}.not_found();
          const auto patience = std::make_shared<Timer>(loop_);
          patience->start(kLongestRemoval, call.guard(done));
          call.keep(patience);
          // If this fails, the next pruning tries again.
          empty_trash(*std::make_shared<Errand>(), call.guard(done));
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

// Finishes the call when the trash is empty.
void History::empty_trash(Call& call, const Action& on_logs_gone) {
  store_.use(
      call, [](store::Store& store) { return store.trash(); },
      [this, &call, on_logs_gone](const std::vector<core::GroupId>& ids) {
        offload(
            loop_, deleting_, call,
            [this, ids] {
              for (const core::GroupId id : ids) delete_logs(id);
              return ids;
            },
            [this, &call, on_logs_gone](std::vector<core::GroupId> deleted) {
              on_logs_gone();
              delete_rows(call, std::move(deleted));
            });
      });
}

// A daemon that exits leaves the rest of a large folder to the next one.
void History::delete_logs(core::GroupId id) const {
  const std::string path = layout_.group_folder(id);
  const std::unique_ptr<DIR, int (*)(DIR*)> folder{
      ::fdopendir(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)),
      ::closedir};
  while (const dirent* file = folder ? ::readdir(folder.get()) : nullptr) {
    if (is_closing_) return;
    ::unlinkat(::dirfd(folder.get()), file->d_name, 0);
  }
  if (const auto error = os::remove_tree(path)) {
    log(LogLevel::warning, layout_.folder->unpinned(*error));
  }
}

// In small steps, so that commits come between them.
void History::delete_rows(Call& call, std::vector<core::GroupId> ids) {
  if (ids.empty()) return call.finish();
  store_.use(
      call, [ids = std::move(ids)](store::Store& store) { return store.take_out(ids); },
      [this, &call](std::vector<core::GroupId> left) { delete_rows(call, std::move(left)); });
}

void History::prune_soon() {
  rest_soon();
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
        empty_trash(call, [] {});
      });
}

}  // namespace tether::runtime
