#include "client/cli/foreground/requeue.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <stdexcept>
#include <vector>

#include "client/cli/output/console.h"
#include "common/fd.h"
#include "common/parse_number.h"
#include "common/spawn.h"
#include "common/units.h"
#include "common/variables.h"

namespace tether::cli {
namespace {

// A SIGTERM so close to the time limit is taken for the warning of sbatch's --signal.
constexpr std::chrono::minutes kEarliestWarning{30};

constexpr int kMostScontrolTries = 3;

// Returns its wait status, and what it printed.
std::pair<int, std::string> try_scontrol(std::vector<std::string> arguments) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) common::throw_errno("cannot make a pipe");
  const common::Fd reader{ends[0]};
  common::Fd writer{ends[1]};
  arguments.insert(arguments.begin(), "scontrol");
  const auto child = common::spawn(arguments, {.out = writer.get(), .err = writer.get()});
  if (!child) common::throw_errno("cannot run scontrol");
  writer.reset();
  std::string output;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = ::read(reader.get(), buffer.data(), buffer.size())) > 0;) {
    output.append(buffer.data(), size);
  }
  int status = 0;
  ::waitpid(*child, &status, 0);
  return {status, output};
}

// Returns what it printed. Throws if it fails. The signal by which Slurm ends a job can kill
// scontrol too, so it is then run again.
std::string scontrol(const std::vector<std::string>& arguments) {
  for (int tries = 0; tries < kMostScontrolTries; ++tries) {
    const auto [status, output] = try_scontrol(arguments);
    if (status == 0) return output;
    if (WIFEXITED(status)) {
      throw std::runtime_error{"scontrol failed: " + output.substr(0, output.find('\n'))};
    }
  }
  throw std::runtime_error{"scontrol was killed"};
}

// What `scontrol show job` says.
class SlurmJob {
 public:
  explicit SlurmJob(const std::string& job) : text_(scontrol({"--oneliner", "show", "job", job})) {}

  bool is_running() const { return field("JobState") == "RUNNING"; }

  // By another node of the job, or by Slurm itself.
  bool is_requeued() const {
    const auto count = [](const std::string& text) {
      return common::parse_number<unsigned>(text).value_or(0);
    };
    return count(field("Restarts")) > count(common::variable("SLURM_RESTART_COUNT"));
  }

  // Empty if Slurm is ending it for no such reason, as after scancel.
  std::string reason_to_requeue() const {
    if (const std::string at = field("PreemptTime"); !at.empty() && at != "None") {
      return "it was pre-empted";
    }
    if (field("Reason") == "TimeLimit") return "it has reached its time limit";
    const auto limit = duration("TimeLimit");
    const auto used = duration("RunTime");
    const bool is_warned = is_running() && limit && used && *limit - *used <= kEarliestWarning;
    return is_warned ? "it is near its time limit" : "";
  }

 private:
  std::string field(std::string_view name) const {
    const std::string label = fmt::format(" {}=", name);
    const std::size_t at = text_.find(label);
    if (at == std::string::npos) return "";
    const std::size_t begin = at + label.size();
    return text_.substr(begin, text_.find_first_of(" \n", begin) - begin);
  }

  // Slurm writes "[DAYS-]HH:MM:SS", or a word such as "UNLIMITED".
  std::optional<std::chrono::nanoseconds> duration(std::string_view name) const {
    std::string text = field(name);
    for (const auto& [mark, unit] : {std::pair{'-', 'd'}, {':', 'h'}, {':', 'm'}}) {
      if (const std::size_t at = text.find(mark); at != std::string::npos) text[at] = unit;
    }
    return common::parse_duration(text + 's');
  }

  std::string text_;
};

}  // namespace

// The plain id of an array's last job stands for the whole array.
std::string Requeuer::own_job() {
  const std::string array = common::variable("SLURM_ARRAY_JOB_ID");
  return array.empty() ? common::variable("SLURM_JOB_ID")
                       : array + "_" + common::variable("SLURM_ARRAY_TASK_ID");
}

void Requeuer::consider(bool has_stopped) {
  const std::lock_guard lock{mutex_};
  try {
    if (!is_requeued_) request(has_stopped);
  } catch (const std::exception& error) {
    // After an early try there is another, so only the last one's error is told.
    if (has_stopped) say(fmt::format("cannot requeue Slurm job {}: {}", job_, error.what()));
  }
}

void Requeuer::request(bool has_stopped) {
  const SlurmJob job{job_};
  is_requeued_ = job.is_requeued();
  if (is_requeued_ || (job.is_running() && !has_stopped)) return;
  const std::string reason = job.reason_to_requeue();
  if (reason.empty()) {
    if (has_stopped && !quiet_) {
      say(fmt::format("Slurm job {} is not requeued: it was not pre-empted, nor out of time",
                      job_));
    }
    return;
  }
  try {
    scontrol({"requeue", job_});
  } catch (const std::runtime_error&) {
    if (!SlurmJob{job_}.is_requeued()) throw;  // Else another node was quicker.
  }
  is_requeued_ = true;
  if (!quiet_) say(fmt::format("Slurm job {} is requeued: {}", job_, reason));
}

}  // namespace tether::cli
