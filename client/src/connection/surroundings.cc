#include "client/src/connection/surroundings.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include "common/fd.h"
#include "common/paths.h"
#include "tether/error.h"

namespace tether {
namespace {

// umask(2) can only tell by changing it, which other threads would see.
std::optional<unsigned> current_umask() {
  constexpr std::string_view kLabel = "\nUmask:";
  const std::string status = common::read_file("/proc/self/status", 4096).value_or("");
  const std::size_t at = status.find(kLabel);
  if (at == std::string::npos) return std::nullopt;
  return static_cast<unsigned>(std::strtoul(&status[at + kLabel.size()], nullptr, 8));
}

std::vector<ResourceLimit> current_limits() {
  std::vector<ResourceLimit> limits;
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    if (rlimit64 limit{}; ::getrlimit64(resource, &limit) == 0) {
      limits.push_back({.resource = resource, .soft = limit.rlim_cur, .hard = limit.rlim_max});
    }
  }
  return limits;
}

std::optional<int> current_nice() {
  errno = 0;
  const int nice = ::getpriority(PRIO_PROCESS, 0);
  return errno == 0 ? std::optional{nice} : std::nullopt;
}

std::vector<unsigned> current_affinity() {
  std::array<cpu_set_t, 8> sets{};  // Linux is built for at most 8,192 CPUs.
  std::vector<unsigned> cpus;
  if (::sched_getaffinity(0, sizeof sets, sets.data()) != 0) return cpus;
  for (unsigned cpu = 0; cpu < sets.size() * CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof sets, sets.data())) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace

Surroundings detail::current_surroundings() {
  Surroundings surroundings{.cwd = common::working_folder().value_or(""),
                            .umask = current_umask(),
                            .limits = current_limits(),
                            .nice = current_nice(),
                            .cpu_affinity = current_affinity()};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    // execve(2) lets through entries that are not variables at all.
    const std::string_view text{*entry};
    if (const auto equals = text.find('='); equals != 0 && equals != std::string_view::npos) {
      surroundings.environment.emplace_back(text);
    }
  }
  return surroundings;
}

bool detail::uses_inherited_folder(const TaskSpec& task) { return !task.cwd.starts_with('/'); }

bool detail::uses_inherited_folder(const GroupSpec& group) {
  return std::ranges::any_of(group.tasks,
                             [](const TaskSpec& task) {
                               return !task.surroundings && uses_inherited_folder(task);
                             }) ||
         std::ranges::any_of(group.cleanups,
                             [](const Cleanup& cleanup) { return !cleanup.command.empty(); });
}

void detail::throw_no_folder() {
  throw Error(ErrorCode::failed_precondition,
              "cannot tell the working folder: it has been removed; change to one that exists");
}

Surroundings Surroundings::current() {
  Surroundings surroundings = detail::current_surroundings();
  if (surroundings.cwd.empty()) detail::throw_no_folder();
  return surroundings;
}

}  // namespace tether
