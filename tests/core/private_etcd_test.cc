#include <gmock/gmock.h>

#include "tests/core/transcript.h"

namespace tether::core {
namespace {

// One node of two. It never hears from the etcd.
class OwnEtcd : public Transcript {
 protected:
  OwnEtcd() {
    etcd = [](Machine&, const EtcdRequest&) {};
  }

  Lines comes(std::optional<bool> hosts_etcd = {}) {
    GroupSpec spec;
    spec.rendezvous = {.endpoints = {"a:29400"},
                       .job = "job",
                       .nodes = 2,
                       .host = "a",
                       .job_key = "secret",
                       .hosts_etcd = hosts_etcd};
    return submit({job("rank")}, spec);
  }
  Lines interrupts() { return send(Interrupt{.group = kFirst, .reason = "enough"}); }
};

TEST_F(OwnEtcd, TheGroupEndsOnlyWhenItAndItsFilesAreGone) {
  comes().then({"launch etcd"});
  restart_daemon().then({"find etcd"});
  interrupts().then({});
  after(1s).then({"1s: kill etcd"});
  stops("etcd").then({"launch removal of etcd"});
  restart_daemon().then({"find removal of etcd"});
  exits("removal of etcd").then({"group 1 interrupted: enough"});
}

TEST_F(OwnEtcd, ANodeThatIsNotTheHostRunsNothing) {
  comes(false).then({});
  interrupts().then({"group 1 interrupted: enough"});
}

TEST_F(OwnEtcd, ItsFilesAreRemovedAfterAReboot) {
  comes();
  reboot().then({"launch removal of etcd"});
  reboot().then({"launch removal of etcd"});
  EXPECT_THAT(exits("removal of etcd").lines,
              testing::ElementsAre(testing::HasSubstr("the machine restarted")));
}

TEST_F(OwnEtcd, ItsFailureEndsTheMeeting) {
  comes();
  exits("etcd", 1, "port 29400 is in use").then({"launch removal of etcd"});
  exits("removal of etcd")
      .then({"group 1 failed: rendezvous: the private etcd has failed: port 29400 is in use"});
}

}  // namespace
}  // namespace tether::core
