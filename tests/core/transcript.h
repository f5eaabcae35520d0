// Drives Core::step with a fake clock, fake keepers and the real store, in memory.
//
// Each action returns what the core then did, as lines of text:
//
//   exits("db", 1).then({"stop web: SIGTERM, kill in 10s"});
//
// What no test is about happens at once and has no line: a keeper starts its task and answers a
// poll, a sampler starts or is killed, ports are found, changes are committed, and an ended group
// loses its scratch folder and is archived.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/core.h"
#include "daemon/store/store.h"

namespace tether::core {

using namespace std::chrono_literals;

struct Lines {
  std::vector<std::string> lines;

  // Fails the test unless these are all the lines, in this order.
  void then(std::initializer_list<std::string_view> expected, const char* file = __builtin_FILE(),
            int line = __builtin_LINE()) const;
};

// Each of these fills in the name, the kind and a command.
TaskSpec job(std::string name, TaskSpec spec = {});
TaskSpec service(std::string name, TaskSpec spec = {});

class Machine;

// The clock and the transcript that the machines of a test share.
class World {
 public:
  Now now() const { return now_; }
  // Lets time pass. Each line begins with the time from this call until it happened.
  Lines after(Duration duration);
  // Time passes while no daemon gets to run.
  void freeze(Duration duration) { set_time(now_.time + duration); }
  // Delivers events until none is left, and returns the lines since the last call.
  Lines settle();

  std::function<void(Machine&, const EtcdRequest&)> etcd;

 private:
  friend class Machine;

  void set_time(Time time);

  Now now_{Time{1h}, WallTime{1000h}};
  std::vector<Machine*> machines_;
  std::deque<std::pair<Machine*, Event>> inbox_;
  std::vector<std::string> lines_;
};

// A daemon, its store and its keepers. It has four GPUs. Tasks, resources and members are called
// by their names, which must differ throughout a test.
class Machine {
 public:
  // `prefix` is put before each of its lines.
  explicit Machine(World& world, std::string prefix = "");

  // Any event. A refusal becomes the line "refused: MESSAGE".
  Lines send(Event event);
  // The same, but it is delivered only when the world next settles.
  void post(Event event);
  Lines submit(std::vector<TaskSpec> tasks, GroupSpec spec = {},
               const std::vector<int>& after = {});

  // What keepers report. Each is about the latest attempt of that name. A helper job is called
  // "stacks", "probe of TASK", "watcher of TASK" or "clean-up of RESOURCE".
  Lines exits(const std::string& name, int code = 0, std::string last_line = "");
  // It ends by the signal that it was sent.
  Lines stops(const std::string& name);
  Lines reports(const std::string& name, const std::function<void(AttemptReport&)>& change);
  Lines notifies_ready(const std::string& name);
  Lines asks_for_time(const std::string& name, Duration duration);  // EXTEND_TIMEOUT_USEC.
  // The keeper tells of these two only when it is polled, or has something else to report.
  void prints(const std::string& name);
  void beats(const std::string& name);
  // The latest sampler says that these ranks have stood still for so long, or with none that they
  // move.
  Lines samples(std::vector<StillRanks> ranks, Duration still_for = {}, Duration longest_wait = {});
  // The arguments of the sampler that runs, without its targets' processes. Empty if none does.
  std::string sampler() const;

  // With no task, it joins from outside.
  Lines joins(const std::string& name, std::optional<GroupId> group, std::string task = "",
              std::optional<Duration> lease = {});
  MemberId member(const std::string& name) const { return member_ids_.at(name); }

  // Of the 16 GiB that the machine has.
  void set_free_memory(std::uint64_t bytes) { free_memory_ = bytes; }

  // Keepers go on while there is no daemon.
  void kill_daemon();
  Lines start_daemon();
  Lines restart_daemon();
  Lines reboot();

  const Core& core() const { return *core_; }
  // As the store has it.
  Group stored(int group);

 private:
  friend class World;

  void deliver(Event event);
  void say(const std::string& line);
  void act(const Launch& launch);
  void act(const Stop& stop);
  void act(const SendSignal& signal);
  void act(const SetPaused& pause);
  void act(const AllocatePorts& request);
  void act(const ReadMemory& request);
  void act(const Poll& poll);
  void act(const ReadGuards& request);
  void act(const EtcdRequest& request);
  void act(const ConfirmPort& request);
  void act(const ConfirmRevision& request);
  void act(const Ended& ended);
  void act(const Notice& notice);
  void act(const MemberChanged& changed);
  void act(const LockSettled& settled);
  std::string name_of(const AttemptKey& key) const;
  std::string name_of(MemberId id) const;
  AttemptReport& keeper(const std::string& name) { return keepers_.at(latest_.at(name)); }

  World& world_;
  std::string prefix_;
  store::Store store_{":memory:"};
  std::optional<Core> core_;
  std::vector<std::string> gpus_{"0", "1", "2", "3"};
  int boots_ = 1;
  int next_port_ = 5000;
  std::uint64_t free_memory_ = 0;
  std::map<AttemptKey, AttemptReport> keepers_;
  std::map<std::string, AttemptKey> latest_;
  std::map<AttemptKey, int> stop_signals_;
  std::set<AttemptKey> paused_;
  std::map<AttemptKey, std::string> sampler_arguments_;
  std::vector<AttemptReport> found_;  // For a new daemon's Recovered.
  std::map<std::string, MemberId> member_ids_;
};

// For the tests that have one machine.
class Transcript : public testing::Test, public World, public Machine {
 protected:
  Transcript() : Machine(static_cast<World&>(*this)) {}
};

inline constexpr GroupId kFirst{1};

}  // namespace tether::core
