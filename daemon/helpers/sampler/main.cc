// tether-sampler: watches the ranks of a group on this node, and tells its keeper when all of them
// stand still. The daemon runs it as the group's owner. It ends when they have.
//
//   tether-sampler LEAST LONGEST warns|stops [--below|--ranks-below NAME PID.START]...
//
// LEAST and LONGEST are in nanoseconds, and with the next word make core::Progress::Settings.
// --below samples the task below that keeper, and --ranks-below only a launcher's ranks in it.

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <span>
#include <thread>

#include "common/os/clock.h"
#include "common/os/socket.h"
#include "common/parse_number.h"
#include "common/user_signals.h"
#include "daemon/helpers/sampler/rounds.h"
#include "daemon/helpers/stacks/subjects.h"
#include "daemon/keeper/formats/trace_request.h"
#include "daemon/keeper/notices.h"
#include "daemon/store/codec.h"

namespace tether::sampler {
namespace {

using core::Duration;
using core::Time;

constexpr std::size_t kLargestMessage = 8000;  // A keeper takes 8 KiB.

Time time_now() { return Time{os::monotonic_now()}; }

// Ours and py-spy's.
Duration cpu_used() {
  Duration used{};
  for (const int who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage usage{};
    ::getrusage(who, &usage);
    for (const timeval time : {usage.ru_utime, usage.ru_stime})
      used += std::chrono::seconds{time.tv_sec} + std::chrono::microseconds{time.tv_usec};
  }
  return used;
}

bool tell(core::Standstill standstill, const std::string& keeper) {
  if (store::encode(standstill).size() > kLargestMessage) {
    for (core::StillRanks& some : standstill.ranks) some.names.resize(1);
  }
  const common::Fd socket{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  return os::send_message(
      socket.get(), std::string{keeper::kStandstillKey} + store::encode(standstill), -1, keeper);
}

void watch(std::vector<Rounds::Task> tasks, const core::Progress::Settings& settings,
           const std::string& keeper) {
  Rounds rounds{std::move(tasks), settings, time_now()};
  core::Standstill told{.longest_wait = settings.longest_wait};
  for (Duration used = cpu_used();;) {
    const Time now = time_now();
    if (!rounds.take_round(now)) return;
    const core::Standstill found = rounds.standstill(now);
    if (found != told && tell(found, keeper)) told = found;
    const Duration before = std::exchange(used, cpu_used());
    const Duration pause = rounds.pause_after(used - before, now);
    const Time due = time_now() + pause;
    std::this_thread::sleep_for(pause);
    // If we were held up this long, the ranks were too, as when a scheduler suspends the job.
    if (time_now() - due > settings.least_wait / 2) rounds.start_afresh(time_now());
  }
}

std::optional<std::vector<Rounds::Task>> read_tasks(std::span<const std::string_view> words) {
  std::vector<Rounds::Task> tasks;
  for (; words.size() >= 3; words = words.subspan(3)) {
    const auto subjects = stacks::read_subjects({{"--below", words[1], words[2]}});
    if (!subjects) return std::nullopt;
    tasks.push_back({subjects->front(), words[0] == "--ranks-below"});
  }
  return words.empty() ? std::optional{tasks} : std::nullopt;
}

int run(std::span<const std::string_view> words) {
  const std::string_view entry = keeper::kKeeperVariable;
  const char* keeper = std::getenv(std::string{entry.substr(0, entry.find('='))}.c_str());
  if (keeper != nullptr && words.size() >= 3) {
    const auto least = common::parse_number<std::int64_t>(words[0]);
    const auto longest = common::parse_number<std::int64_t>(words[1]);
    auto tasks = read_tasks(words.subspan(3));
    if (least && longest && tasks) {
      watch(std::move(*tasks), {Duration{*least}, Duration{*longest}, words[2] == "stops"}, keeper);
      return 0;
    }
  }
  common::write_all(STDERR_FILENO, "tether-sampler is run by tetherd; see `tether run --stall`\n");
  return 2;
}

}  // namespace
}  // namespace tether::sampler

int main(int argc, char** argv) {
  tether::common::ignore_user_signals();
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  return tether::sampler::run(words);
}
