#include "daemon/cluster/cluster.h"

#include "daemon/cluster/departure.h"
#include "daemon/cluster/session.h"
#include "daemon/runtime/loop/process_watch.h"

namespace tether::cluster {
namespace {

// How long a group that has ended may take to write that to etcd.
constexpr auto kFlushTime = std::chrono::seconds{2};

// The group's `tether run` died while no daemon ran, and the core is about to hear so. If the group
// went to the meeting until then, it could take a place in a later run of the job.
bool is_abandoned(const core::GroupRun& run) {
  return !run.node->roster && run.owner && *run.owner != core::kRemoteOwner &&
         runtime::has_died(*run.owner);
}

}  // namespace

struct Cluster::Entry {
  explicit Entry(runtime::Loop& loop) : drop(loop) {}

  std::optional<Session> session;
  runtime::Hold flushing;  // Held from Close until the entry is dropped.
  runtime::Timer drop;
};

struct Cluster::Leaving {
  explicit Leaving(runtime::Loop& loop) : drop(loop) {}

  std::optional<Departure> departure;
  runtime::Hold daemon;
  runtime::Timer drop;
};

Cluster::Cluster(runtime::Supervisor& supervisor, std::function<runtime::Hold()> keep_daemon)
    : supervisor_(supervisor),
      keep_daemon_(std::move(keep_daemon)),
      requests_(supervisor.watch_etcd_requests(
          [this](const core::EtcdRequest* request) { perform(*request); })) {}

Cluster::~Cluster() = default;

void Cluster::open(core::GroupId id, const core::EtcdRequest::Open& request) {
  if (is_abandoned(supervisor_.core().find(id)->run)) return;
  Entry& entry = *(entries_[id] = std::make_unique<Entry>(supervisor_.loop()));
  entry.session.emplace(
      supervisor_.loop(), id, request,
      [this](core::EtcdNews news) { supervisor_.step(std::move(news)); },
      [this, id, &entry] {
        if (entry.drop.due() && entry.session->is_written()) drop_after(id, {});
      });
}

void Cluster::perform(const core::EtcdRequest& request) {
  using Request = core::EtcdRequest;
  if (const auto* opening = std::get_if<Request::Open>(&request.what)) {
    return open(request.group, *opening);
  }
  if (!entries_.contains(request.group)) return;
  Entry& entry = *entries_.at(request.group);
  if (const auto* publish = std::get_if<Request::Publish>(&request.what)) {
    entry.session->publish(*publish);
  } else if (const auto* listen = std::get_if<Request::Listen>(&request.what)) {
    entry.session->listen(listen->hearing);
  } else if (const auto* proposal = std::get_if<Request::Propose>(&request.what)) {
    entry.session->propose(*proposal);
  } else {
    const bool must_wait =
        std::get<Request::Close>(request.what).must_flush && !entry.session->is_written();
    entry.flushing = keep_daemon_();
    if (const core::Group* group = supervisor_.core().find(request.group)) depart(*group);
    drop_after(request.group, must_wait ? core::Duration{kFlushTime} : core::Duration{});
  }
}

void Cluster::depart(const core::Group& group) {
  if (!group.spec.rendezvous->is_private() || !group.roster()) return;
  const core::GroupId id = group.id();
  Leaving& leaving = *(leaving_[id] = std::make_unique<Leaving>(supervisor_.loop()));
  const auto drop = [this, id] { leaving_.erase(core::GroupId{id}); };
  if (!group.run.etcd->is_serving()) leaving.daemon = keep_daemon_();
  leaving.drop.start(group.spec.rendezvous->lease, drop);
  leaving.departure.emplace(supervisor_.loop(), group, [this, id, drop] {
    drop();
    supervisor_.step(core::OtherNodesLeft{id});
  });
}

// Never at once, since the session may be the caller.
void Cluster::drop_after(core::GroupId id, core::Duration delay) {
  entries_.at(id)->drop.start(delay, [this, id] { entries_.erase(core::GroupId{id}); });
}

}  // namespace tether::cluster
