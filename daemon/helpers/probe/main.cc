// tether-probe: tries a task's tests of readiness until all hold, and then exits with 0. The daemon
// runs it as it runs the task, ends it when the time is up, and quotes its last line on stderr.
//
// With --every it tests liveness: it tries them for as long as the task runs, and exits with 3 once
// so many tries in a row have failed. Until one has passed, none counts before --starting-until.
// Both times are in nanoseconds, the second of CLOCK_MONOTONIC.
#include <unistd.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <thread>

#include <fmt/format.h>
#include "common/parse_number.h"
#include "common/text.h"
#include "common/units.h"
#include "common/user_signals.h"
#include "daemon/helpers/probe/probe.h"

namespace tether::probe {
namespace {

using namespace std::chrono_literals;

constexpr auto kFirstPause = 10ms;
constexpr auto kLongestPause = 250ms;
constexpr int kNoLife = 3;
constexpr const char* kUsage =
    "usage: tether-probe --task GROUP/TASK --attempt N --keeper PID.START "
    "[--port N [--http PATH]] [--log PATTERN] "
    "[--every TIME --failures N [--starting-until TIME]] [-- CMD...]";

struct Tests {
  std::string task;
  unsigned attempt = 0;
  os::ProcessId keeper;
  std::uint16_t port = 0;
  std::string http;
  std::string log;
  std::vector<std::string> command;
  Clock::duration every{};
  unsigned failures = 0;
  Clock::time_point starting_until{};
};

template <typename Number>
Number positive(std::string_view text, const std::string& what) {
  if (const auto number = common::parse_number<Number>(text); number > Number{0}) return *number;
  throw std::invalid_argument{fmt::format("{} is not {}", common::in_quotes(text), what)};
}

Tests parse(const std::vector<std::string>& words) {
  std::map<std::string, std::optional<std::string>> values{
      {"--task", {}},  {"--attempt", {}},  {"--keeper", {}},
      {"--port", {}},  {"--http", {}},     {"--log", {}},
      {"--every", {}}, {"--failures", {}}, {"--starting-until", {}}};
  auto word = words.begin();
  for (; word != words.end() && *word != "--"; word += 2) {
    if (!values.contains(*word) || word + 1 == words.end()) throw std::invalid_argument{kUsage};
    values[*word] = word[1];
  }
  const std::string keeper = values["--keeper"].value_or("");
  const std::size_t dot = keeper.find('.');
  if (!values["--task"] || !values["--attempt"] || dot == std::string::npos ||
      (values["--http"] && !values["--port"])) {
    throw std::invalid_argument{kUsage};
  }
  Tests tests{.task = *values["--task"],
              .attempt = positive<unsigned>(*values["--attempt"], "an attempt"),
              .keeper = {positive<pid_t>(keeper.substr(0, dot), "a pid"),
                         positive<std::uint64_t>(keeper.substr(dot + 1), "a start time")},
              .http = values["--http"].value_or(""),
              .log = values["--log"].value_or(""),
              .command = {word == words.end() ? word : word + 1, words.end()}};
  if (values["--port"]) tests.port = positive<std::uint16_t>(*values["--port"], "a port");
  if (values["--every"]) {
    tests.every = Clock::duration{positive<std::int64_t>(*values["--every"], "a duration")};
    tests.failures = positive<unsigned>(values["--failures"].value_or(""), "a count");
  }
  if (const std::optional<std::string>& until = values["--starting-until"]) {
    tests.starting_until += Clock::duration{positive<std::int64_t>(*until, "a time")};
  }
  if (std::any_of(tests.http.begin(), tests.http.end(), [](unsigned char c) { return c <= ' '; })) {
    throw std::invalid_argument{common::in_quotes(tests.http) + " is not an HTTP path"};
  }
  return tests;
}

void say(const std::string& line) {
  common::write_all(STDERR_FILENO, common::printable(line) + "\n");
}

class Prober {
 public:
  explicit Prober(Tests tests) : tests_(std::move(tests)), port_(tests_.port, tests_.keeper) {}

  // Returns the exit code.
  int run() {
    if (tests_.failures > 0) return await_death() ? kNoLife : 0;
    return await_readiness() ? 0 : 1;
  }

 private:
  // Both return false if the task has ended first.

  bool await_readiness() {
    if (!tests_.log.empty()) {
      report("no line of its output matches " + common::in_quotes(tests_.log));
      await_line(tests_.task, tests_.attempt, tests_.log);
    }
    for (auto pause = kFirstPause;; pause = std::min(pause * 5 / 4, kLongestPause)) {
      const Obstacle obstacle = attempt();
      if (!obstacle) return true;
      report(*obstacle);
      if (has_task_ended()) return false;
      std::this_thread::sleep_for(pause);
    }
  }

  bool await_death() {
    http_timeout_ = command_timeout_ =
        TryTimeout{std::max<Clock::duration>(tests_.every, TryTimeout::kShortest)};
    Clock::time_point starting_until = tests_.starting_until;
    for (unsigned failed = 0;;) {
      const Clock::time_point began = Clock::now();
      const Obstacle obstacle = attempt();
      if (has_task_ended()) return false;
      if (!obstacle) starting_until = {};
      const bool is_starting = began < starting_until;
      failed = obstacle && !is_starting ? failed + 1 : 0;
      if (obstacle && failed == tests_.failures) {
        say(failed > 1 ? fmt::format("not alive, {} times in a row: {}", failed, *obstacle)
                       : "not alive: " + *obstacle);
        return true;
      }
      const Clock::duration pause =
          is_starting ? std::min<Clock::duration>(tests_.every, kLongestPause) : tests_.every;
      std::this_thread::sleep_until(began + pause);
    }
  }

  bool has_task_ended() const {
    const std::optional<os::Process> keeper = os::find_process(tests_.keeper);
    return !keeper || keeper->is_zombie();
  }

  void report(const std::string& reason) {
    if (reason != reason_) say(reason_ = reason);
  }

  // Reports `reason` before a test's first try. If that try hangs, the last line on stderr is then
  // about this test, and not about the one before it.
  void announce(bool& announced, const std::string& reason) {
    if (!std::exchange(announced, true)) report(reason);
  }

  Obstacle attempt() {
    std::vector<Address> addresses;
    if (tests_.port != 0) {
      if (Obstacle obstacle = port_.attempt(addresses)) return obstacle;
    }
    if (!tests_.http.empty()) {
      announce(http_announced_, fmt::format("GET {} has got no answer", tests_.http));
      Obstacle obstacle;
      for (const Address& address : addresses) {
        if (!(obstacle = try_http(address, tests_.port, tests_.http, http_timeout_))) break;
      }
      if (obstacle) return obstacle;
    }
    if (tests_.command.empty()) return std::nullopt;
    announce(command_announced_, "the command has not ended");
    return try_command(tests_.command, command_timeout_);
  }

  const Tests tests_;
  PortTest port_;
  TryTimeout http_timeout_;
  TryTimeout command_timeout_;
  bool http_announced_ = false;
  bool command_announced_ = false;
  std::string reason_;
};

}  // namespace

std::string TryTimeout::extend() {
  return common::format_duration(std::exchange(time_, std::min(time_ * 2, longest_)));
}

int milliseconds_until(Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::max(left, 0ms).count());
}

}  // namespace tether::probe

// It exits with _exit, because shutting gRPC down would delay the tasks that wait for this one.
int main(int argc, char** argv) {
  tether::common::ignore_user_signals();
  try {
    tether::probe::Prober prober{tether::probe::parse({argv + (argc > 0 ? 1 : 0), argv + argc})};
    ::_exit(prober.run());
  } catch (const std::invalid_argument& error) {
    tether::probe::say(error.what());
    ::_exit(2);
  } catch (const std::exception& error) {
    tether::probe::say(error.what());
    ::_exit(1);
  }
}
