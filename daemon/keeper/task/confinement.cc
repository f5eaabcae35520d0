#include "daemon/keeper/task/confinement.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "common/os/clock.h"
#include "daemon/keeper/task/exec.h"

namespace tether::keeper {
namespace {

constexpr double kCpuPeriod = 100'000;  // Microseconds, as are the next two.
constexpr double kLeastCpuQuota = 1000;
constexpr double kMostCpuQuota = 1e12;

// A task that runs as the keeper's user may have made cgroups of its own in there.
void remove_cgroups(const std::filesystem::path& folder) {
  if (::rmdir(folder.c_str()) == 0 || errno != EBUSY) return;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator{folder, error}) {
    if (entry.is_directory(error)) remove_cgroups(entry.path());
  }
  ::rmdir(folder.c_str());
}

const std::optional<os::MemoryCgroup>& inherited_cgroup() {
  static const std::optional<os::MemoryCgroup> found = os::MemoryCgroup::find_own();
  return found;
}

// The items of a batch may follow each other so fast that they share one reading of the count.
std::optional<std::uint64_t> shared_kills(std::chrono::milliseconds oldest_reading) {
  static std::optional<std::uint64_t> kills;
  static std::chrono::nanoseconds read_at;
  if (const auto now = os::monotonic_now(); !kills || now - read_at >= oldest_reading) {
    kills = inherited_cgroup()->kills();
    read_at = now;
  }
  return kills;
}

void account_shared_kills(std::uint64_t before, Report& report) {
  const int status = report.exit().status();
  const bool has_obeyed =
      report.has_stopped_at() && WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM;
  if (status == 0 || has_obeyed) return;
  const std::optional<std::uint64_t> kills = shared_kills({});
  if (kills <= before) return;
  report.set_shared_memory_kills(static_cast<std::uint32_t>(*kills - before));
  report.set_shared_memory_limit(inherited_cgroup()->limit().value_or(0));
}

}  // namespace

void Confinement::look_around() { inherited_cgroup(); }

Confinement::Confinement(std::string folder) : cgroup_{std::move(folder)} {
  if (cgroup_.folder.empty() && inherited_cgroup()) {
    shared_kills_before_ = shared_kills(std::chrono::milliseconds{10});
  }
}

common::Fd Confinement::make(const Launch::Cgroup& limits) const {
  if (cgroup_.folder.empty()) return {};
  if (::mkdir(cgroup_.folder.c_str(), 0755) != 0 && errno != EEXIST) {
    fail_spawn("cannot make the cgroup " + cgroup_.folder);
  }
  const auto set = [&](const std::string& file, const std::string& value) {
    if (!cgroup_.write(file, value)) fail_spawn("cannot set " + file + " to " + value);
  };
  if (limits.memory() > 0) {
    set("memory.max", std::to_string(limits.memory()));
    // Otherwise the task would swap at the limit, and not be killed. A kernel without swap has no
    // such file.
    cgroup_.write("memory.swap.max", "0");
  }
  if (limits.cpus() > 0) {
    const double quota = std::clamp(limits.cpus() * kCpuPeriod, kLeastCpuQuota, kMostCpuQuota);
    set("cpu.max", std::to_string(static_cast<std::uint64_t>(quota)) + " 100000");
  }
  if (limits.processes() > 0) set("pids.max", std::to_string(limits.processes()));
  common::Fd entrance{::open((cgroup_.folder + "/cgroup.procs").c_str(), O_WRONLY | O_CLOEXEC)};
  if (!entrance) fail_spawn("cannot open the cgroup " + cgroup_.folder);
  return entrance;
}

void Confinement::account(Report& report) const {
  if (shared_kills_before_) account_shared_kills(*shared_kills_before_, report);
  if (cgroup_.folder.empty()) return;
  if (const auto used = cgroup_.number("cpu.stat", "usage_usec")) {
    report.set_cpu_time(static_cast<std::int64_t>(*used) * 1000);
  }
  if (const auto peak = cgroup_.number("memory.peak")) report.set_peak_rss(*peak);
  report.set_killed_for_memory(cgroup_.number("memory.events", "oom_kill") > 0U);
}

void Confinement::kill_all() const {
  if (!cgroup_.folder.empty()) cgroup_.write("cgroup.kill", "1");
}

void Confinement::remove() const {
  if (!cgroup_.folder.empty()) remove_cgroups(cgroup_.folder);
}

}  // namespace tether::keeper
