#include <gmock/gmock.h>

#include <csignal>

#include "client/files/procfile.h"
#include "client/files/toml_file.h"

namespace tether::files {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

const std::string kTask = "[tasks.a]\ncommand = 'x'\n";

GroupSpec toml(const std::string& text) { return read_toml({"g.toml", text}, "/p", {}).spec; }

std::string error(const std::string& text, bool is_procfile = false) {
  try {
    is_procfile ? parse_procfile({"Procfile", text}) : toml(text).tasks;
  } catch (const FileError& refusal) {
    return refusal.what();
  }
  return "accepted";
}

TEST(SizeLimits, EachIsExactAndItsMessageIsTrue) {
  struct Case {
    std::string before;
    std::string after;
    std::size_t most;  // Of the bytes between the two.
    std::string complaint;
  };
  const Case cases[] = {
      {"[tasks.a]\ncommand = ['x', '", "']", 131'071, "at most 131,071 bytes, not 131,072"},
      {"[tasks.a]\ncommand = '", "'", 131'066, "at most 131,066 bytes, not 131,067"},
      {"[tasks.a]\ncommand = 'x;", "'", 131'069, "at most 131,071 bytes, not 131,072"},
      {kTask + "env.AB = '", "'", 131'068, "KEY=VALUE may have at most 131,071 bytes, not 131,072"},
      {kTask + "each = ['", "']", 131'059, "an item may have at most 131,059 bytes, not 131,060"},
      {"web: ", "", 131'066, "at most 131,066 bytes, not 131,067"}};
  for (const auto& [before, after, most, complaint] : cases) {
    const std::string longest = before + std::string(most, 'x');
    EXPECT_EQ(error(longest + after, after.empty()), "accepted") << before;
    EXPECT_THAT(error(std::string{longest}.append("x").append(after), after.empty()),
                HasSubstr(complaint));
  }
}

TEST(TomlFile, EachKeyOfTheGroupReachesItsField) {
  const GroupSpec group = toml(R"(
    name = "n"
    on_failure = "continue"
    timeout = "30m"
    stall = 90
    on_stall = "warn"
    settle = 0.5
    jobs = 3
    max_restarts = 2
    queue = "q"
    priority = -4
    after = ["build", 7]
    log_dir = "logs"
    free_ports = ["P"]
    env = { A = "1" }
    cleanup = [{ path = "tmp" }, { shm = "s" }, { name = "c", command = ["rm"], timeout = "1s" }]
  )" + kTask);
  EXPECT_EQ(group.name, "n");
  EXPECT_TRUE(group.keep_going);
  EXPECT_EQ(group.timeout, 30min);
  EXPECT_EQ(group.stall, 90s);
  EXPECT_EQ(group.on_stall, OnStall::warn);
  EXPECT_EQ(group.settle, 500ms);
  EXPECT_EQ(group.max_parallel, 3U);
  EXPECT_EQ(group.max_restarts, 2U);
  EXPECT_EQ(group.queue, "q");
  EXPECT_EQ(group.priority, -4);
  EXPECT_THAT(group.after, ElementsAre("build", "7"));
  EXPECT_EQ(group.log_dir, "/p/logs");
  EXPECT_THAT(group.free_ports, ElementsAre("P"));
  EXPECT_EQ(group.surroundings->cwd, "/p");
  EXPECT_THAT(group.surroundings->environment, Contains("A=1"));
  EXPECT_EQ(group.cleanups.at(0).path, "/p/tmp");
  EXPECT_EQ(group.cleanups.at(1).shm, "s");
  EXPECT_EQ(group.cleanups.at(2).name, "c");
  EXPECT_THAT(group.cleanups.at(2).command, ElementsAre("rm"));
  EXPECT_EQ(group.cleanups.at(2).timeout, 1s);
}

TEST(TomlFile, EachKeyOfATaskReachesItsField) {
  const TaskSpec task = toml(kTask + R"(
    [tasks.B]
    command = ["app", 1, ""]
    kind = "service"
    replicas = 2
    after = "a"
    cwd = "/srv"
    env = { "é" = "é", V = 3.10, ON = true }
    ready = { notify = true, port = 80, http = "/h", log = "u+p", command = "ok" }
    ready_timeout = 1
    timeout = 2
    heartbeat = 3
    grace = 0
    restart = "always"
    max_restarts = 4
    restart_delay = 5
    healthy_after = 6
    stop_signal = "int"
    stop_scope = "main"
    gpus = 7
    memory = "2G"
    cpus = 1.5
    max_processes = 8
    tty = true
    stdin = true
  )")
                            .tasks.at(1);
  EXPECT_THAT(task.command, ElementsAre("app", "1", ""));
  EXPECT_EQ(task.kind, TaskKind::service);
  EXPECT_EQ(task.replicas, 2U);
  EXPECT_THAT(task.after, ElementsAre("a"));
  EXPECT_EQ(task.cwd, "/srv");
  EXPECT_EQ(task.env, (Variables{{"é", "é"}, {"V", "3.10"}, {"ON", "true"}}));
  EXPECT_TRUE(task.ready.notify);
  EXPECT_EQ(task.ready.port + task.ready.http + task.ready.log, "80/hu+p");
  EXPECT_THAT(task.ready.command, ElementsAre("/bin/sh", "-c", "exec ok"));
  EXPECT_THAT((std::vector{task.ready_timeout, task.timeout, task.heartbeat, task.grace,
                           task.restart_delay, task.healthy_after}),
              ElementsAre(1s, 2s, 3s, 0s, 5s, 6s));
  EXPECT_EQ(task.restart, Restart::always);
  EXPECT_EQ(task.max_restarts, 4U);
  EXPECT_EQ(task.stop_signal, SIGINT);
  EXPECT_EQ(task.stop_scope, StopScope::main);
  EXPECT_EQ(task.gpus, 7U);
  EXPECT_EQ(task.memory, 2ULL << 30);
  EXPECT_EQ(task.cpus, 1.5);
  EXPECT_EQ(task.max_processes, 8U);
  EXPECT_TRUE(task.terminal && task.open_stdin);
}

TEST(TomlFile, ATasksKeyWinsOverTheOneAtTheTop) {
  const GroupSpec group =
      toml("grace = 1\nretries = 2\nenv = {A = 'top', B = 'top'}\n" + kTask +
           "[tasks.b]\ncommand = 'x'\ngrace = 3\nrestart = 'always'\nenv.A = 'b'");
  EXPECT_EQ(group.tasks[0].grace, 1s);
  EXPECT_EQ(group.tasks[0].max_restarts, 2U);
  EXPECT_EQ(group.tasks[1].grace, 3s);
  EXPECT_EQ(group.tasks[1].max_restarts, std::nullopt);
  EXPECT_EQ(group.tasks[1].env, (Variables{{"A", "b"}, {"B", "top"}}));
}

TEST(TomlFile, AnEmptyBatchIsLeftOutAndTheOrderAroundItKept) {
  const GroupSpec group =
      toml(kTask + "[tasks.b]\neach = []\nafter = 'a'\n[tasks.c]\ncommand = 'x'\nafter = 'b'");
  ASSERT_EQ(group.tasks.size(), 2U);
  EXPECT_THAT(group.tasks[1].after, ElementsAre("a"));
  EXPECT_TRUE(toml(kTask + "kind = 'service'\n[tasks.b]\neach = []").tasks.empty());
}

TEST(TomlFile, AnErrorHasItsLineAndAdvice) {
  const std::pair<const char*, const char*> cases[] = {
      {"replica = 2", R"(tasks.a.replica: there is no such key; did you mean "replicas"?)"},
      {"depends_on = []", R"(did you mean "after"?)"},
      {"zzzzzz = 1", "the keys here are after, again_on, command"},
      {"replicas = '2'", R"(without quotes, not "2")"},
      {"kind = 'servce'", R"(did you mean "service"?)"},
      {"restart = 'on_failure'", R"(did you mean "on-failure"?)"},
      {"after = ['aa']", R"(tasks.a.after: no task "aa"; did you mean "a"?)"},
      {"after = ['a']", "a -> a"},
      {"timeout = 'soon'", "must be a duration"},
      {"timeout = 0", "must be more than 0"},
      {"timeout = 30s", "goes in quotes"},
      {"kind = service", "goes in quotes"},
      {"ready = true", "must be a table"},
      {"ready = {port = 70000}", "from 1 to 65535"},
      {"ready = {port = 'NOPE'}", R"(no variable "NOPE")"},
      {"ready = {http = '/'}", "needs a port"},
      {"ready = {port = 1, http = 'http://x/'}", R"(such as "/health")"},
      {"ready = {log = '('}", "not an RE2 pattern"},
      {"max_restarts = 1", "add restart"},
      {"env = {A = \"\\u0000\"}", "NUL"},
      {"env = ['A=1']", "must be a table"},
      {"env_file = 'absent'", R"(cannot read "/p/absent")"},
      {"cwd = '~/x'", "not expanded"},
      {"[tasks.'x/y']", "is no name"},
      {"[tasks.b]", "it has no command"},
      {"[tasks.a]", "not TOML"},
      {"[.]", "not TOML"},
      {"[[cleanup]]", "exactly one of"},
      {"a.b.c.d.e.f.g.h = 1", "nested deeper"}};
  for (const auto& [line, advice] : cases) {
    EXPECT_THAT(error(kTask + line), testing::AllOf(StartsWith("g.toml:3: "), HasSubstr(advice)));
  }
  EXPECT_THAT(error("name = 'x'"), StartsWith("g.toml:1: there is no task"));
  EXPECT_THAT(error("[tasks.a]\ncommand = 'gzip {}'\neach = ['x']"), HasSubstr(R"(write "$1")"));
}

TEST(TomlFile, ACycleIsSpelledOutWithoutWhatOnlyLeadsToIt) {
  EXPECT_THAT(error(R"([tasks]
                       top = { command = "x", after = ["a"] }
                       a = { command = "x", after = ["b"] }
                       b = { command = "x", after = ["leaf", "c"] }
                       c = { command = "x", after = ["leaf", "a"] }
                       leaf = { command = "x" })"),
              testing::AllOf(StartsWith("g.toml:3: "), HasSubstr(": a -> b -> c -> a;")));
}

TEST(TomlFile, EndlessNestingIsRefused) {
  std::string key;
  for (int i = 0; i < 200'000; ++i) key += "a.";
  EXPECT_THAT(error(key + "a = 1"), HasSubstr("2,000 dots"));
  EXPECT_THAT(error("a = " + std::string(200'000, '[')), HasSubstr("not TOML"));
}

TEST(Procfile, EntriesAreServicesAfterTheReleaseWithAPortEach) {
  const auto tasks = parse_procfile(
      {"Procfile", "\xEF\xBB\xBF# c\r\nweb:\tapp a:b \r\n\r\nrelease:m\r\nw-2 : w"}, 7000);
  ASSERT_EQ(tasks.size(), 3U);
  EXPECT_THAT(tasks[0].command, ElementsAre("/bin/sh", "-c", "exec app a:b"));
  EXPECT_EQ(tasks[0].kind, TaskKind::service);
  EXPECT_THAT(tasks[0].after, ElementsAre("release"));
  EXPECT_EQ(tasks[1].kind, TaskKind::setup);
  EXPECT_TRUE(tasks[1].after.empty());
  EXPECT_EQ(tasks[2].env, (Variables{{"PORT", "7200"}, {"PS", "w-2.1"}}));
}

TEST(Procfile, AnErrorNamesItsLine) {
  for (const char* line :
       {"web ./app", "web app -b :80", "web:", "web: # c", ": app", "a: again"}) {
    EXPECT_THAT(error(std::string{"a: x\n\n"} + line, true), StartsWith("Procfile:3: ")) << line;
  }
  EXPECT_THAT(error("# nothing", true), HasSubstr("there is no entry"));
  EXPECT_THAT(error("[tasks.a]", true), HasSubstr("ends in .toml"));
}

}  // namespace
}  // namespace tether::files
