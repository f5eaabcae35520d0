#include "common/slurm.h"

#include <cstdint>

#include <fmt/format.h>
#include "common/fd.h"
#include "common/variables.h"

namespace tether::common {
namespace {

std::string place_of(const std::string& job, const std::string& step) {
  return job.empty() || step.empty() ? job : job + "." + step;
}

}  // namespace

std::string slurm_place() { return place_of(variable("SLURM_JOB_ID"), variable("SLURM_STEP_ID")); }

std::string other_slurm_place(pid_t pid) {
  const std::string entries =
      '\0' + read_file(fmt::format("/proc/{}/environ", pid), SIZE_MAX).value_or("");
  const auto value_of = [&](const std::string& name) -> std::string {
    const std::size_t at = entries.find('\0' + name + '=');
    return at == std::string::npos ? "" : &entries[at + name.size() + 2];
  };
  std::string theirs = place_of(value_of("SLURM_JOB_ID"), value_of("SLURM_STEP_ID"));
  return theirs == slurm_place() || theirs == variable("SLURM_JOB_ID") ? "" : theirs;
}

}  // namespace tether::common
