#include "tests/core/transcript.h"

namespace tether::core {
namespace {

using Membership = Transcript;

TEST_F(Membership, TheSignalWaitsUntilATasksMembersHaveLeft) {
  submit({job("a")});
  joins("trainer", kFirst, "a").then({});
  send(Interrupt{.group = kFirst, .reason = "enough"})
      .then({"tell trainer to leave within 5s: enough", "stop a: SIGTERM in 5s, kill in 10s"});
  after(1s);
  send(Leave{member("trainer")}).then({"stop a: SIGTERM, kill in 9s"});
}

TEST_F(Membership, AGroupWaitsForAMemberFromOutsideButNotForEver) {
  submit({job("a")});
  joins("viewer", kFirst);
  exits("a").then({"tell viewer to leave within 10s: the group's work is done"});
  after(1min).then(
      {"10s: tell viewer to leave now: the group's work is done", "10s: group 1 succeeded"});
}

TEST_F(Membership, OnlyTheDeathOfAMemberFromOutsideFailsTheGroup) {
  submit({job("a")});
  joins("inside", kFirst, "a");
  joins("outside", kFirst);
  send(MemberDied{member("inside")}).then({});
  send(MemberDied{member("outside")}).then({"stop a: SIGTERM, kill in 10s"});
  stops("a").then({"group 1 failed: the member outside (pid 7) died without leaving"});
}

TEST_F(Membership, ARemoteMemberMustRenewItsLease) {
  submit({job("a")});
  joins("remote", kFirst, "", 30s);
  after(29s).then({});
  send(Renew{member("remote")});
  after(31s).then({"30s: stop a: SIGTERM, kill in 10s"});
  stops("a").then({"group 1 failed: the member remote has not been heard from for 30s"});
}

TEST_F(Membership, AReportedFailureIsTheCauseWhateverTheExitCode) {
  submit({job("a")});
  joins("trainer", kFirst, "a");
  send(ReportFailure{member("trainer"), {{.message = "loss is NaN"}, now().time}})
      .then({"tell trainer to leave within 5s: a: loss is NaN",
             "stop a: SIGTERM in 5s, kill in 10s"});
  send(Leave{member("trainer")});
  exits("a", 0).then({"group 1 failed: a: loss is NaN"});
}

TEST_F(Membership, NobodyJoinsATaskThatIsNotRunning) {
  submit({job("a"), job("b", {.after = {"a"}})});
  joins("early", kFirst, "b").then({"refused: cannot join group 1: its task b is not running"});
}

class Locks : public Transcript {
 protected:
  Locks() {
    for (const char* name : {"ann", "bob", "cy"}) joins(name, std::nullopt);
  }

  Lines wants(const std::string& who, const std::string& name, bool is_write = true) {
    const LockId id = ids_[{who, name}] = {member(who), ids_.size() + 1};
    return send(AcquireLock{{.id = id, .name = name, .is_write = is_write}});
  }
  Lines wants_to_read(const std::string& who, const std::string& name) {
    return wants(who, name, false);
  }
  Lines releases(const std::string& who, const std::string& name) {
    return send(ReleaseLock{ids_.at({who, name})});
  }

 private:
  std::map<std::pair<std::string, std::string>, LockId> ids_;
};

TEST_F(Locks, NoReaderOvertakesAWriter) {
  wants_to_read("ann", "data").then({"ann gets data, fence 1"});
  wants("bob", "data").then({});
  wants_to_read("cy", "data").then({});
  releases("ann", "data").then({"bob gets data, fence 2"});
  releases("bob", "data").then({"cy gets data, fence 3"});
}

TEST_F(Locks, ANameCoversThoseBelowItAndIsFreedByItsHoldersDeath) {
  wants("ann", "data").then({"ann gets data, fence 1"});
  wants("bob", "data/x").then({});
  wants("cy", "database").then({"cy gets database, fence 2"});
  send(MemberDied{member("ann")}).then({"bob gets data/x, fence 3"});
}

TEST_F(Locks, ADeadlockIsRefusedAndSpeltOut) {
  wants("ann", "x");
  wants("bob", "y");
  wants("ann", "y").then({});
  wants("bob", "x")
      .then(
          {R"(refused: deadlock: this thread wants "x" (write), but "x" (write) is held by ann (pid 7), )"
           R"(which waits for "y" (write), but "y" (write) is held by this thread)"});
}

TEST_F(Locks, ANewDaemonKeepsTheHoldersAndGivesOutHigherFences) {
  wants("ann", "x").then({"ann gets x, fence 1"});
  restart_daemon();
  wants("bob", "x").then({});
  releases("ann", "x").then({"bob gets x, fence 1048577"});
}

TEST_F(Locks, AMemberThatIsToldToStopWaitsNoLonger) {
  submit({job("a")});
  joins("trainer", kFirst, "a");
  wants("ann", "x");
  wants("trainer", "x").then({});
  send(Interrupt{.group = kFirst, .reason = "enough"})
      .then({"tell trainer to leave within 5s: enough", "trainer waits no longer",
             "stop a: SIGTERM in 5s, kill in 10s"});
}

}  // namespace
}  // namespace tether::core
