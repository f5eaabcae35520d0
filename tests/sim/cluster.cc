// A run in which the daemons of several machines share one job through etcd.

#include <algorithm>
#include <deque>

#include "tests/sim/describe.h"
#include "tests/sim/simulation.h"
#include "tests/sim/site.h"

namespace tether::sim {
namespace {

constexpr int kMostClusterActions = 50'000;
constexpr Duration kMeetingTime = 20s;
constexpr Duration kLease = 120s;

class ClusterSimulation {
 public:
  explicit ClusterSimulation(World& world) : world_(world), chance_(world.chance), etcd_(world) {}

  void run() {
    const std::uint32_t nodes = 1 + chance_.below(3);
    const core::GroupSpec spec{
        .keep_going = chance_.one_in(5),
        .timeout = chance_.one_in(5) ? std::optional{chance_.up_to(60s)} : std::nullopt,
        .request_id = "request",
        .stall = chance_.one_in(4) ? std::optional{chance_.up_to(30s)} : std::nullopt,
        .max_restarts = chance_.below(3),
        .max_same_failures = chance_.below(3),
        .rendezvous =
            core::Rendezvous{.endpoints = {"etcd"},
                             .job = "job",
                             .nodes = nodes,
                             .timeout = kMeetingTime,
                             .lease = kLease,
                             .min_nodes = chance_.one_in(3) ? 1 + chance_.below(nodes) : 0},
        .when_stuck = chance_.one_in(3) ? core::WhenStuck::stop : core::WhenStuck::warn,
        .stall_floor = 2s};
    // Crashes would otherwise hit at nearly every renewal of a lease.
    world_.faults.crash *= 3;
    for (std::uint32_t i = chance_.one_in(8) ? 1 : 0; i < nodes; ++i) add_node(spec);
    while (spec.max_restarts > 0 && nodes_.size() < 5 && chance_.one_in(2)) add_node(spec, true);
    if (nodes_.empty()) return;
    if (chance_.one_in(3)) world_.after(some_time(), [this] { interrupt(some_node()); });
    while (chance_.one_in(4)) world_.after(some_time(), [this] { cut_off(some_node()); });
    while (chance_.one_in(4)) world_.after(some_time(), [this] { crash(some_node()); });
    world_.after(2min, [this] { world_.faults.crash = 0; });

    for (int actions = 0; run_next(); ++actions) {
      if (actions == kMostClusterActions)
        throw Violation{"everything ends once faults stop", "no rest"};
      for (Node& node : nodes_) check_live(node);
      check_one_attempt_runs();
    }
    for (Node& node : nodes_) node.site.invariants.at_end(node.site.daemon->core());
    check_outcomes();
  }

 private:
  // A convener, and how many runs it has convened before.
  using Run = std::pair<core::NodeId, int>;

  struct Node {
    explicit Node(World& world) : site(world) {}

    Site site;
    core::WallTime served_since;
    Run run;
    std::optional<core::Roster> first_roster;  // As last seen, if it was in its first attempt.
    bool has_lost_lease = false;               // For lack of a daemon.
    // It was cut off, or had no daemon for long enough to be taken for lost, or was forced to stop.
    bool may_disagree = false;
  };

  Duration some_time() { return chance_.up_to(chance_.pick<Duration>({1s, 10s, 60s})); }
  Node& some_node() { return nodes_[chance_.below(nodes_.size())]; }

  void add_node(core::GroupSpec spec, bool is_spare = false) {
    Node& node = nodes_.emplace_back(world_);
    node.site.machine.number = nodes_.size() - 1;
    node.site.machine.etcd = &etcd_;
    spec.rendezvous->host = "host" + std::to_string(nodes_.size());
    if (chance_.one_in(3))
      spec.cleanups = {
          {.name = "mount", .kind = core::ResourceKind::command, .command = {"unmount"}}};
    // With keep_going, each task would run again by itself, and the group's attempt would go on.
    const auto again_on = spec.keep_going ? std::vector<std::uint32_t>{} : std::vector{1U};
    const core::Submit request{.spec = std::move(spec),
                               .tasks = {{.name = "rank",
                                          .command = {"work"},
                                          .replicas = 1 + chance_.below(2),
                                          .grace = 1s,
                                          .again_on = again_on}}};
    world_.after(0s, [&] { node.site.start_daemon(); });
    world_.after(chance_.up_to(is_spare ? chance_.pick<Duration>({10ms, 1s, 30s, kLease})
                                        : chance_.pick<Duration>({10ms, 10ms, 1s, 1s, 1s, 30s})),
                 [this, &node, request] { submit(node, request); });
  }

  // As a client does, until it is answered.
  void submit(Node& node, const core::Submit& request) {
    if (node.site.machine.disk.store().find_request(request.spec.request_id)) return;
    world_.after(1s, [this, &node, request] { submit(node, request); });
    if (node.site.is_served()) node.site.daemon->submit(request, [](core::GroupId) {});
  }

  bool run_next() {
    try {
      return world_.run_next();
    } catch (const Crash& where) {
      crash(nodes_[where.machine]);
      return true;
    }
  }

  void crash(Node& node) {
    if (!node.site.daemon) return;
    node.site.kill_daemon();
    const Duration gap = chance_.up_to(chance_.pick<Duration>({5ms, 5ms, 1s, 1s, 10s, 3 * kLease}));
    node.may_disagree = node.may_disagree || gap > kLease / 2;
    node.has_lost_lease = node.has_lost_lease || gap > kLease;
    world_.after(gap, [&] { node.site.start_daemon(); });
  }

  void cut_off(Node& node) {
    const Duration length = chance_.up_to(chance_.pick<Duration>({5s, 3 * kLease}));
    node.may_disagree = node.may_disagree || length > kLease / 2;
    etcd_.set_cut_off(node.site.machine.number, true);
    world_.after(length, [&] { etcd_.set_cut_off(node.site.machine.number, false); });
  }

  void interrupt(Node& node) {
    if (!node.site.is_served() || node.site.daemon->core().groups().empty()) return;
    const bool force = chance_.one_in(4);
    node.may_disagree = node.may_disagree || force;
    node.site.daemon->request(
        core::Interrupt{.group = node.site.daemon->core().groups().begin()->first, .force = force});
  }

  void check_live(Node& node) {
    const core::WallTime now = world_.now().wall;
    if (!node.site.is_served()) node.served_since = core::WallTime::max();
    if (!node.site.is_served()) return;
    node.served_since = std::min(node.served_since, now);
    for (const auto& [id, group] : node.site.daemon->core().groups()) {
      if (group.roster() || !group.is_going() || !group.run.started_at) continue;
      if (may_be_spare(group)) continue;
      const core::WallTime due =
          std::max(*group.run.started_at + kMeetingTime, node.served_since + 1s);
      // A node whose time is up still asks etcd who is there.
      require(now < due + 6 * World::kLongestLatency, "the meeting keeps its time across daemons",
              group);
    }
  }

  // Nodes that come too late, or miss the others, may make up a second run of the job. So may a
  // convener that crashed before it had stored its roster, and stayed away until it was given up.
  void note_run(Node& node, const core::Group& group) {
    const std::optional<core::Roster>& roster = group.roster();
    if (!roster) return void(node.run = {});
    if (node.run.first == roster->convener) return;
    const bool is_first_attempt = group.run.attempt.number == 1;
    if (is_first_attempt && node.has_lost_lease && roster->convener == group.run.node->id &&
        node.first_roster && node.first_roster->nodes != roster->nodes) {
      ++earlier_runs_[roster->convener];
    }
    if (is_first_attempt) node.first_roster = roster;
    node.run = {roster->convener, earlier_runs_[roster->convener]};
  }

  static bool may_be_spare(const core::Group& group) {
    return group.spec.max_restarts > 0 || group.spec.rendezvous->min_nodes > 0;
  }

  void check_one_attempt_runs() {
    std::map<Run, std::uint32_t> attempts;
    for (Node& node : nodes_) {
      if (node.site.is_served()) {
        for (const auto& [id, group] : node.site.daemon->core().groups()) note_run(node, group);
      }
      for (const auto& [key, attempt] : node.site.machine.keepers.attempts()) {
        if (key.role != core::Role::task || !attempt.is_alive() || attempt.unkillable) continue;
        if (attempts.emplace(node.run, key.attempt).first->second != key.attempt)
          throw Violation{"no rank of an old attempt runs beside a new one", describe(key)};
      }
    }
  }

  std::optional<core::Group> ended_group(Node& node) {
    store::Store& store = node.site.machine.disk.store();
    const std::optional<core::GroupId> id = store.find_request("request");
    return id ? std::optional{core::assemble(store.load(*id).value())} : std::nullopt;
  }

  // What each task that has really run was told of its place.
  void check_ranks() {
    using Round = std::pair<Run, std::string>;  // With the attempt.
    std::set<std::pair<Round, std::string>> ranks;
    std::map<Round, std::string> masters;
    for (Node& node : nodes_) {
      for (const auto& [key, attempt] : node.site.machine.keepers.attempts()) {
        if (key.role != core::Role::task || attempt.runs == 0) continue;
        const std::vector<std::string>& env = attempt.environment;
        const auto value = [&](const std::string& name) {
          return *std::ranges::find_if(
              env, [&](const auto& entry) { return entry.starts_with(name + "="); });
        };
        const Round round{node.run, value("TORCHELASTIC_RESTART_COUNT")};
        const std::string master =
            value("MASTER_ADDR") + value("MASTER_PORT") + value("WORLD_SIZE");
        if (!ranks.emplace(round, value("RANK")).second)
          throw Violation{"a rank runs once", value("RANK")};
        if (masters.emplace(round, master).first->second != master) {
          throw Violation{"all ranks have one master", master};
        }
      }
    }
  }

  void check_outcomes() {
    check_ranks();
    const bool is_calm = std::ranges::none_of(nodes_, &Node::may_disagree);
    std::map<Run, std::deque<core::Group>> runs;
    for (Node& node : nodes_) {
      core::Group group = ended_group(node).value();
      note_run(node, group);
      runs[node.run].push_back(std::move(group));
    }
    for (const core::Group& group : runs[Run{}]) {
      const auto& verdict = group.run.attempt.nodes->verdict;
      const bool was_spare = verdict && !group.run.attempt.nodes->is_alone;
      world_.count(was_spare ? "spare node that was not needed" : "nodes that never met");
      require(was_spare || group.run.attempt.cause, "a node that has not met fails", group);
    }
    runs.erase(Run{});
    for (const auto& [run, groups] : runs) check_run(groups, is_calm);
  }

  static bool cleaned_up_well(const core::Group& group) {
    return std::ranges::none_of(group.resources->all, [](const auto& entry) {
      return entry.second.is_declared && entry.second.state == core::ResourceState::failed;
    });
  }

  void check_run(const std::deque<core::Group>& groups, bool must_agree) {
    const auto summary = [](const core::Group& group) {
      const core::Verdict& verdict = group.run.attempt.nodes->verdict.value();
      return std::pair{verdict.attempt, verdict.cause ? describe(*verdict.cause) : ""};
    };
    for (const core::Group& group : groups) {
      const std::optional<core::Cause>& cause = group.run.attempt.cause;
      std::uint32_t succeeded = 0;
      for (const core::Group& other : groups) {
        if (other.run.attempt.number == group.run.attempt.number)
          succeeded += other.run.counts.succeeded;
      }
      require(cause || succeeded == group.roster()->world_size,
              "a job succeeds only if all of its ranks do", group);
      require(!must_agree || summary(group) == summary(groups[0]), "all nodes name one cause",
              group);
      const std::size_t size = group.roster()->nodes.size();
      require(size >= group.spec.rendezvous->fewest_nodes() && size <= group.spec.rendezvous->nodes,
              "a roster has from the fewest to the most nodes", group);
      require(!must_agree || cause || std::ranges::all_of(groups, cleaned_up_well),
              "a clean-up that fails is reported on all nodes", group);
      if (cause && cause->kind == core::CauseKind::cleanup && groups.size() > 1)
        world_.count("failed clean-up on one of several nodes");
      if (cause && cause->kind == core::CauseKind::lost) world_.count("lost node");
      if (group.run.attempt.number > 1 + group.run.restarts.earlier.size() ||
          (group.run.attempt.number > 1 && group.tasks[0].earlier.empty() && !cause))
        world_.count("restart with a spare node");
      if (group.run.attempt.number > 1 &&
          size < std::min<std::size_t>(groups.size(), group.spec.rendezvous->nodes))
        world_.count("restart with fewer nodes");
    }
    if (!must_agree || groups.size() == 1) return;
    world_.count(groups[0].run.attempt.cause ? "nodes that agree on a cause"
                                             : "nodes that all succeed");
    if (groups[0].run.attempt.number > 1) world_.count("restart on all nodes");
  }

  World& world_;
  Chance& chance_;
  Etcd etcd_;
  std::deque<Node> nodes_;
  std::map<core::NodeId, int> earlier_runs_;
};

}  // namespace

void simulate_cluster(World& world) { ClusterSimulation{world}.run(); }

}  // namespace tether::sim
