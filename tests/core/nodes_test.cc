#include "daemon/store/codec.h"
#include "tests/core/transcript.h"

namespace tether::core {
namespace {

// Two machines, and an etcd that answers at once. Each runs one rank of group 1.
class TwoNodes : public testing::Test, public World {
 protected:
  TwoNodes() {
    etcd = [this](Machine& machine, const EtcdRequest& request) {
      std::visit([&](const auto& what) { serve(machine, what); }, request.what);
    };
  }

  Lines arrives(Machine& machine, TaskSpec task = {}, GroupSpec spec = {}) {
    spec.rendezvous = {.endpoints = {"etcd:2379"},
                       .job = "job",
                       .nodes = 2,
                       .node_rank = &machine == &a ? 0 : 1,
                       .timeout = 20s,
                       .lease = 30s,
                       .host = &machine == &a ? "a" : "b"};
    return machine.submit({job("rank", std::move(task))}, std::move(spec));
  }
  void both_arrive(const GroupSpec& spec = {}) {
    arrives(a, {}, spec);
    arrives(b, {}, spec);
  }
  // Leases are renewed only when a test says so.
  void renews(Machine& machine) { machine.send(EtcdNews{kFirst, EtcdNews::Renewed{now().time}}); }
  void loses_etcd(Machine& machine) { watchers_.erase(&machine); }
  Lines lease_ends(Machine& machine) {
    keys_.erase(ids_.at(&machine));
    tell_all({.nodes = {{.id = ids_.at(&machine), .modified = ++revision_}}});
    return settle();
  }

  Machine a{*this, "a: "};
  Machine b{*this, "b: "};

 private:
  void serve(Machine& machine, const EtcdRequest::Open& open) {
    ids_[&machine] = open.node;
    watchers_.insert(&machine);
    EtcdNews::Keys all{.verdicts = verdicts_, .listed_at = revision_};
    for (const auto& [id, key] : keys_) all.nodes.push_back(key);
    machine.post(EtcdNews{kFirst, std::move(all)});
  }
  void serve(Machine& machine, const EtcdRequest::Publish& publish) {
    if (!watchers_.contains(&machine)) return;
    EtcdNews::NodeKey& key = keys_[ids_.at(&machine)];
    if (key.node && store::encode(*key.node) == store::encode(publish.node)) return;
    ++revision_;
    key = {ids_.at(&machine), publish.node, key.node ? key.created : revision_, revision_};
    tell_all({.nodes = {key}});
  }
  void serve(Machine& machine, const EtcdRequest::Propose& propose) {
    if (!watchers_.contains(&machine) || verdicts_.size() >= propose.verdict.attempt) return;
    verdicts_.push_back({propose.convener, propose.verdict});
    tell_all({.verdicts = {verdicts_.back()}});
  }
  void serve(Machine& machine, const EtcdRequest::Close& /*close*/) { watchers_.erase(&machine); }
  void tell_all(const EtcdNews::Keys& keys) {
    for (Machine* machine : {&a, &b}) {
      if (watchers_.contains(machine)) machine->post(EtcdNews{kFirst, keys});
    }
  }

  std::int64_t revision_ = 1;
  std::map<Machine*, NodeId> ids_;
  std::set<Machine*> watchers_;
  std::map<NodeId, EtcdNews::NodeKey> keys_;
  std::vector<EtcdNews::VerdictKey> verdicts_;  // One for each attempt.
};

TEST_F(TwoNodes, StartTogetherAndEndTogether) {
  arrives(a).then({});
  after(10s).then({});
  arrives(b).then({"a: note: node 0 of 2 runs rank.0 of 2", "a: launch rank.0",
                   "b: note: node 1 of 2 runs rank.1 of 2", "b: launch rank.1"});
  a.exits("rank.0").then({});
  b.exits("rank.1").then({"a: group 1 succeeded", "b: group 1 succeeded"});
}

TEST_F(TwoNodes, AFailureOnOneStopsTheOtherAndIsTheCauseOnBoth) {
  both_arrive();
  b.exits("rank.1", 3).then({"a: stop rank.0: SIGTERM, kill in 10s"});
  a.stops("rank.0").then({"a: group 1 failed: rank.1 on b: exited with code 3",
                          "b: group 1 failed: rank.1 on b: exited with code 3"});
}

TEST_F(TwoNodes, RestartTogether) {
  both_arrive({.max_restarts = 1});
  b.exits("rank.1", 3);
  a.stops("rank.0").then(
      {"a: note: restarting all tasks, attempt 2: rank.1 on b: exited with code 3",
       "b: note: restarting all tasks, attempt 2: rank.1 on b: exited with code 3",
       "a: launch rank.0 #2", "b: launch rank.1 #2"});
}

TEST_F(TwoNodes, RunAgainTogetherWithNoRestartToSpend) {
  arrives(a, {.again_on = {75}});
  arrives(b, {.again_on = {75}});
  b.exits("rank.1", 75);
  a.stops("rank.0");
  EXPECT_EQ(after(1s).lines.size(), 2);
  EXPECT_EQ(a.stored(1).attempt(0).number, 2);
  EXPECT_EQ(b.stored(1).tasks[0].state, TaskState::running);
}

TEST_F(TwoNodes, GiveUpTogetherOnAnErrorThatComesAgainOnTheOther) {
  both_arrive({.max_restarts = 9, .max_same_failures = 2});
  b.exits("rank.1", 3);
  a.stops("rank.0");
  a.exits("rank.0", 3);
  b.stops("rank.1");
  EXPECT_EQ(a.stored(1).run.state, GroupState::failed);
  EXPECT_EQ(b.stored(1).run.state, GroupState::failed);
}

TEST_F(TwoNodes, ATasksTimeoutOnOneLeavesTheOtherFreeToRestart) {
  arrives(a, {}, {.max_restarts = 1});
  arrives(b, {.timeout = 5s}, {.max_restarts = 1});
  after(5s).then({"5s: b: launch stacks", "5s: a: launch stacks"});
  a.exits("stacks").then({"a: stop rank.0: SIGTERM, kill in 10s"});
  b.exits("stacks").then({"b: stop rank.1: SIGTERM, kill in 10s"});
  b.stops("rank.1").then({});
  a.stops("rank.0").then(
      {"a: note: restarting all tasks, attempt 2: rank.1 on b: timed out after 5s",
       "b: note: restarting all tasks, attempt 2: rank.1 on b: timed out after 5s",
       "a: launch rank.0 #2", "b: launch rank.1 #2"});
}

TEST_F(TwoNodes, TheGroupsTimeoutOnOneEndsItOnBoth) {
  arrives(a, {}, {.max_restarts = 1});
  arrives(b, {}, {.timeout = 5s, .max_restarts = 1});
  after(5s);
  a.exits("stacks");
  b.exits("stacks");
  b.stops("rank.1");
  a.stops("rank.0").then(
      {"a: group 1 failed: timed out after 5s", "b: group 1 failed: timed out after 5s"});
}

TEST_F(TwoNodes, StallOnlyWhenBothAreSilent) {
  both_arrive({.stall = 5s});
  after(4s);
  b.prints("rank.1");
  after(6s).then({"5s: a: launch stacks", "5s: b: launch stacks"});
}

TEST_F(TwoNodes, OneThatIsCutOffStopsByItselfAndTheOtherNamesIt) {
  both_arrive();
  loses_etcd(b);
  after(20s).then({});
  renews(a);
  after(10s).then({"10s: b: stop rank.1: SIGTERM, kill in 10s"});
  b.stops("rank.1").then(
      {"b: group 1 failed: b: this node is cut off: it could not reach etcd for 30s"});
  lease_ends(b).then({"a: stop rank.0: SIGTERM, kill in 10s"});
  a.stops("rank.0").then(
      {"a: group 1 failed: b: node 1 has died or is cut off: its lease has ended"});
}

TEST_F(TwoNodes, ANewDaemonLearnsOfAFailureThatItMissed) {
  both_arrive();
  a.kill_daemon();
  b.exits("rank.1", 3).then({});
  a.start_daemon().then({"a: find rank.0", "a: stop rank.0: SIGTERM, kill in 10s"});
}

TEST_F(TwoNodes, ANewDaemonDoesNotRenewTheTimeForTheMeeting) {
  arrives(a);
  after(15s).then({});
  a.restart_daemon().then({});
  after(1min).then(
      {"5s: a: group 1 failed: rendezvous: 1 of 2 nodes arrived within 20s (a); "
       "missing: node rank 1"});
}

TEST_F(TwoNodes, ANewDaemonThatFindsThatTimeUsedUpStillHearsEtcd) {
  arrives(a);
  a.kill_daemon();
  after(1h);
  a.start_daemon().then({});
  after(1min).then(
      {"1s: a: group 1 failed: rendezvous: 1 of 2 nodes arrived within 20s (a); "
       "missing: node rank 1"});
}

TEST_F(TwoNodes, AreStuckOnlyOnceTheRanksOfBothStandStill) {
  both_arrive();
  after(2s);
  a.samples({{.names = {"rank.0"}, .count = 1, .activity = Activity::waits, .summary = "barrier"}},
            20s)
      .then({});
  b.samples({{.names = {"rank.1"}, .count = 1, .place = 1, .summary = "load"}}, 20s)
      .then({"b: note: group 1 looks stuck: rank.1 has not moved for 20s, in load",
             "b: note:   rank.0 waits for it in barrier", "b: launch stacks",
             "a: note: group 1 looks stuck: rank.1 has not moved for 20s, in load",
             "a: note:   rank.0 waits for it in barrier", "a: launch stacks"});
  b.samples({}).then({"b: note: group 1 moves again", "a: note: group 1 moves again"});
}

}  // namespace
}  // namespace tether::core
