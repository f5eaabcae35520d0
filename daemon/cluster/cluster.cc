#include "daemon/cluster/cluster.h"

#include "daemon/cluster/session.h"
#include "daemon/runtime/loop/process_watch.h"

namespace tether::cluster {
namespace {

// How long a group that has ended may take to say so.
constexpr auto kFarewellTime = std::chrono::seconds{2};

// Its `run` died while no daemon ran, and the core is about to hear so. Were it to go to the
// meeting until then, it could take a seat in a later run of the job.
bool is_abandoned(const core::GroupRun& run) {
  return !run.roster && run.owner && *run.owner != core::kRemoteOwner &&
         runtime::has_died(*run.owner);
}

}  // namespace

struct Cluster::Entry {
  explicit Entry(runtime::Loop& loop) : drop(loop) {}

  std::optional<Session> session;
  int port = 0;
  int stored_port = 0;
  runtime::Hold farewell;
  runtime::Timer drop;
};

Cluster::Cluster(runtime::Supervisor& supervisor, runtime::Lifetime& lifetime)
    : supervisor_(supervisor),
      lifetime_(lifetime),
      updates_(supervisor.watch_shares([this](core::GroupId id) { update(id); })) {
  for (const auto& [id, group] : supervisor.core().groups()) {
    if (group.spec.rendezvous) update(id);
  }
}

Cluster::~Cluster() = default;

void Cluster::update(core::GroupId id) {
  const core::Group* group = supervisor_.core().find(id);
  const bool is_over = group == nullptr || group->run.outcome;
  if (!entries_.contains(id)) {
    if (is_over || !group->run.started_at || is_abandoned(group->run)) return;
    entries_[id] = std::make_unique<Entry>(supervisor_.loop());
    entries_[id]->session.emplace(
        supervisor_.loop(), *group,
        [this](core::Event event) { supervisor_.step(std::move(event)); },
        [this, id] { drop_if_written(id); });
  }
  Entry& entry = *entries_[id];
  if (group != nullptr) entry.session->update(*group, entry.stored_port);
  if (!is_over && !group->run.ports.empty() && entry.port != group->run.ports.back()) {
    entry.port = group->run.ports.back();
    supervisor_.journal().when_stored([this, id, port = entry.port] {
      if (!entries_.contains(id)) return;
      entries_[id]->stored_port = port;
      update(id);
    });
  }
  if (!is_over || entry.farewell) return;
  entry.farewell = lifetime_.hold_reading();
  entry.drop.start(kFarewellTime, [this, id] { entries_.erase(core::GroupId{id}); });
  drop_if_written(id);
}

// Its keys stay until its lease ends, for a node whose daemon is just being restarted.
void Cluster::drop_if_written(core::GroupId id) {
  Entry& entry = *entries_.at(id);
  if (entry.farewell && entry.session->is_written()) {
    entry.drop.start(core::Duration{}, [this, id] { entries_.erase(core::GroupId{id}); });
  }
}

}  // namespace tether::cluster
