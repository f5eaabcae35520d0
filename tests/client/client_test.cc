#include <gtest/gtest.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <future>
#include <set>

#include "common/fd.h"
#include "tests/common/scratch.h"
#include "tether/tether.h"

namespace tether {
namespace {

using namespace std::chrono_literals;

template <typename Call>
std::optional<ErrorCode> failure_of(Call call) {
  try {
    call();
  } catch (const Error& error) {
    return error.code();
  }
  return std::nullopt;
}

std::string output_of(const Target& target) {
  std::string output;
  target.read_logs({.follow = true}, [&](const LogBatch& batch) {
    for (const LogChunk& chunk : batch.chunks) output += chunk.data;
  });
  return output;
}

// Each test has a home of its own, whose daemon the library starts.
class Library : public testing::Test {
 protected:
  ~Library() override { client.stop_daemon(); }

  Group shell(const std::string& script) const {
    return client.submit({.tasks = {{.command = {"sh", "-c", script}}}});
  }

  Group cat() const { return client.submit({.tasks = {{.command = {"cat"}, .open_stdin = true}}}); }

  void kill_daemon() const {
    const common::Fd daemon{
        static_cast<int>(::syscall(SYS_pidfd_open, client.start_daemon().pid, 0))};
    ASSERT_EQ(::syscall(SYS_pidfd_send_signal, daemon.get(), SIGKILL, nullptr, 0), 0);
    pollfd gone{.fd = daemon.get(), .events = POLLIN, .revents = 0};
    ASSERT_EQ(::poll(&gone, 1, -1), 1);
  }

  const test::ScratchFolder scratch;
  const test::ScopedVariable home{"TETHER_HOME", scratch.path()};
  const test::ScopedVariable address{"TETHER_ADDRESS", std::nullopt};
  const test::ScopedVariable path{"PATH", TETHERD_FOLDER ":/usr/bin:/bin"};
  const Client client;
};

TEST_F(Library, ATerminalShowsItsBacklogAndTakesKeysAcrossAKillOfTheDaemon) {
  const Group group = client.submit(
      {.tasks = {
           {.command = {"sh", "-c", "stty -echo; echo old; read a; read b; stty size; echo $a$b"},
            .terminal = TerminalSize{}}}});
  std::stop_source printed;
  failure_of([&] {
    group.read_logs({.follow = true, .stop = printed.get_token()}, [&](const LogBatch& batch) {
      for (const LogChunk& chunk : batch.chunks) {
        if (chunk.data.ends_with('\n')) printed.request_stop();
      }
    });
  });
  const Terminal terminal = group.attach(TerminalSize{.rows = 31, .columns = 97});
  EXPECT_EQ(terminal.task(), "main");
  EXPECT_TRUE(terminal.type("4\n"));
  kill_daemon();
  terminal.type("2\n");
  std::string seen;
  terminal.read([&](const TerminalOutput& output) {
    seen += output.is_backlog ? "<" + std::string{output.data} + ">" : std::string{output.data};
  });
  EXPECT_EQ(seen, "<old\r\n>31 97\r\n42\r\n");
  EXPECT_FALSE(terminal.type("late"));
  EXPECT_EQ(failure_of([&] { group.attach(); }), ErrorCode::failed_precondition);
}

TEST_F(Library, ExecHasTheGroupsVariablesAndLeavesItAlone) {
  const Group group = client.submit(
      {.tasks = {{.command = {"sleep", "600"}, .env = {{"WORD", "theirs"}}, .cwd = "/usr"}}});
  const Group once = client.exec(group, {.command = {"sh", "-c", "echo $WORD $(pwd); exit 3"}});
  EXPECT_EQ(output_of(once), "theirs /usr\n");
  EXPECT_EQ(once.wait().exit_code, 3);
  EXPECT_EQ(group.status().state, GroupState::running);
}

TEST_F(Library, WaitGivesTheCauseOfAFailure) {
  const GroupStatus status =
      client
          .submit({.name = "train",
                   .tasks = {{.name = "worker",
                              .command = {"sh", "-c", "[ $RANK = 1 ] && exit 3; exec sleep 600"},
                              .replicas = 2}}})
          .wait();
  EXPECT_EQ(status.state, GroupState::failed);
  ASSERT_TRUE(status.cause);
  EXPECT_EQ(status.cause->kind, CauseKind::exit);
  EXPECT_EQ(status.cause->task, "worker.1");
  EXPECT_EQ(status.cause->exit_code, 3);
  EXPECT_EQ(status.tasks.at(0).state, TaskState::interrupted);
}

TEST_F(Library, ATaskGetsTheCallersSurroundingsNotTheDaemons) {
  {
    const test::ScopedVariable daemons{"ONLY_DAEMON", "1"};
    client.start_daemon();
  }
  const test::ScopedVariable callers{"ONLY_CALLER", "\xff"};
  EXPECT_EQ(output_of(shell("echo \"$ONLY_DAEMON/$ONLY_CALLER\"; pwd -P")),
            "/\xff\n" + std::filesystem::current_path().string() + "\n");
}

TEST_F(Library, RefusalsCarryTheirCode) {
  EXPECT_EQ(failure_of([&] { client.submit({}); }), ErrorCode::invalid_argument);
  EXPECT_EQ(failure_of([&] { client.group("\xff"); }), ErrorCode::invalid_argument);
  EXPECT_EQ(failure_of([&] { client.group("nobody"); }), ErrorCode::not_found);
  EXPECT_EQ(failure_of([&] { cat().remove(); }), ErrorCode::failed_precondition);
  EXPECT_EQ(failure_of([] { Client{{.address = "localhost:1"}}; }), ErrorCode::invalid_argument);
}

TEST_F(Library, AWaitEndsAtItsTimeoutOrStopToken) {
  const Group group = cat();
  EXPECT_FALSE(group.wait_for(1ms));
  std::stop_source stop;
  auto waiting = std::async(std::launch::async, [&] { group.wait(stop.get_token()); });
  stop.request_stop();
  EXPECT_EQ(failure_of([&] { waiting.get(); }), ErrorCode::cancelled);
}

TEST_F(Library, AHandleStaysWithItsGroupWhenTheNameMovesOn) {
  const GroupSpec spec{.name = "job", .tasks = {{.command = {"true"}}}};
  const GroupId first = client.submit(spec).wait().id;
  const Group handle = client.group("job");
  const GroupId second = client.submit(spec).id();
  EXPECT_EQ(handle.status().id, first);
  EXPECT_EQ(client.group("job").id(), second);
}

TEST_F(Library, StatusHasTheTasksOfEveryPage) {
  const Group group = client.submit(
      {.tasks = {{.command = {"sleep", "600"}, .replicas = 2100}}, .max_parallel = 1});
  EXPECT_EQ(group.status().tasks.at(2099).name, "rank.2099");
  group.interrupt();
  EXPECT_EQ(group.wait().tasks.size(), 2100U);
}

TEST_F(Library, InputOfAnySizeArrivesWhole) {
  const Group group = client.submit({.tasks = {{.command = {"wc", "-c"}, .open_stdin = true}}});
  const std::string input(2'500'000, 'x');
  EXPECT_TRUE(group.write_input(0, input));
  group.close_input(input.size());
  EXPECT_EQ(output_of(group), "2500000\n");
}

TEST_F(Library, AFollowerMissesAndRepeatsNothingWhenTheDaemonIsKilled) {
  const Group group = cat();
  group.write_input(0, "one\n");
  std::string output;
  group.read_logs({.follow = true}, [&](const LogBatch& batch) {
    const bool was_empty = output.empty();
    for (const LogChunk& chunk : batch.chunks) output += chunk.data;
    if (!was_empty || output.empty()) return;
    kill_daemon();
    group.write_input(4, "two\n");
    group.close_input(8);
  });
  EXPECT_EQ(output, "one\ntwo\n");
}

TEST_F(Library, APatientCallStartsNoDaemonAfterAStop) {
  std::promise<void> waiting;
  const Client patient{{.patience = Patience::after_first_answer,
                        .on_waiting = [&](const std::string&) { waiting.set_value(); }}};
  const Group group = patient.submit({.tasks = {{.command = {"sleep", "600"}}}});
  client.stop_daemon({.keep_tasks = true});
  auto state = std::async(std::launch::async, [&] { return group.summary().state; });
  waiting.get_future().wait();
  EXPECT_FALSE(client.daemon_status());
  client.start_daemon();
  EXPECT_EQ(state.get(), GroupState::running);
}

TEST_F(Library, ManyClientsAtOnceStartOneDaemon) {
  std::array<std::future<int>, 10> starters;
  for (auto& starter : starters) {
    starter = std::async(std::launch::async, [] { return Client{}.start_daemon().pid; });
  }
  std::set<int> pids;
  for (auto& starter : starters) pids.insert(starter.get());
  EXPECT_EQ(pids.size(), 1U);
}

TEST_F(Library, ACallerThatIgnoresSigchldCanStartTheDaemon) {
  const auto before = std::signal(SIGCHLD, SIG_IGN);
  const std::optional<ErrorCode> failure = failure_of([&] { client.start_daemon(); });
  std::signal(SIGCHLD, before);
  EXPECT_EQ(failure, std::nullopt);
  EXPECT_EQ(shell("exit 4").wait().exit_code, 4);
}

TEST_F(Library, AnAddressMayBeLongerThanASocketsPath) {
  const int pid = client.start_daemon().pid;
  const std::string link = scratch.path() + "/" + std::string(150, 'x');
  std::filesystem::create_directory_symlink(scratch.path(), link);
  EXPECT_EQ(Client{{.address = "unix:" + link + "/tether.sock"}}.start_daemon().pid, pid);
}

TEST_F(Library, NoDaemonIsStartedForAnAddress) {
  const Client direct{{.address = client.address()}};
  EXPECT_EQ(failure_of([&] { direct.list(); }), ErrorCode::unavailable);
  EXPECT_FALSE(client.stop_daemon());
}

TEST_F(Library, APrivateDaemonGoesWithItsHome) {
  const test::ScopedVariable temporary{"TMPDIR", scratch.path()};
  const Client own{{.private_daemon = true}};
  const std::string folder = own.start_daemon().home;
  EXPECT_TRUE(std::filesystem::exists(folder));
  EXPECT_FALSE(client.daemon_status());
  EXPECT_TRUE(own.stop_daemon());
  EXPECT_FALSE(std::filesystem::exists(folder));
}

TEST_F(Library, AppliesScalesAndWaitsForReadiness) {
  GroupSpec spec{.name = "dev",
                 .tasks = {{.name = "web",
                            .command = {"sleep", "600"},
                            .replicas = 1,
                            .kind = TaskKind::service}},
                 .free_ports = {"P"}};
  EXPECT_EQ(client.apply(spec, {.dry_run = true}).id, 0);
  const Plan first = client.apply(spec);
  EXPECT_TRUE(first.submitted);
  const Group group = client.group(first.id);
  const unsigned port = group.wait_ready().group.ports.at("P");

  EXPECT_EQ(group.task("web").scale(3).changes.at(0).action, ChangeAction::scale);
  EXPECT_TRUE(group.wait_ready().ready);
  EXPECT_EQ(group.summary().counts.running, 3);

  spec.tasks[0].command = {"sh", "-c", "exit 7"};
  spec.tasks[0].ready.notify = true;
  EXPECT_EQ(client.apply(spec).changes.at(0).action, ChangeAction::restart);
  const ReadyStatus failed = group.wait_ready();
  EXPECT_FALSE(failed.ready);
  EXPECT_EQ(failed.exit_code, 7);
  EXPECT_EQ(failed.group.ports.at("P"), port);
}

TEST_F(Library, AWatchedTaskThatStopsAnsweringWaitsForAChange) {
  const Group group = client.submit(
      {.tasks = {{.command = {"sleep", "600"},
                  .ready = {.command = {"true"}},
                  .watch = {"no such file"},
                  .live = Liveness{.command = {"false"}, .every = 10ms, .failures = 2}}}});
  while (group.status().tasks[0].waiting_for != "a change to its files")
    ASSERT_FALSE(group.wait_for(20ms));
  EXPECT_EQ(group.status().tasks[0].failure->message,
            "not alive, 2 times in a row: the command exited with 1");
}

}  // namespace
}  // namespace tether
