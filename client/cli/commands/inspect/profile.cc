#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/inspect/pids.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "client/cli/output/profile_page.h"
#include "client/cli/output/profile_text.h"
#include "common/fd.h"
#include "common/units.h"

namespace tether::cli {
namespace {

// The file is made only at the end, so that Ctrl-C leaves none. This finds a bad path earlier.
void check_page_path(const std::string& path) {
  const std::filesystem::path file{path};
  std::error_code ignored;
  if (std::filesystem::is_directory(file, ignored)) {
    errno = EISDIR;
  } else if (::access(path.c_str(), W_OK) == 0 ||
             (errno == ENOENT && ::access((file.parent_path() / ".").c_str(), W_OK) == 0)) {
    return;
  }
  common::throw_errno("cannot write " + path);
}

void write_page(const std::string& path, const std::string& page) {
  common::Fd file{::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
  // A network file system may report a failed write only at the close.
  if (!file || !common::write_all(file.get(), page) || ::close(file.release()) != 0)
    common::throw_errno("cannot write " + path);
}

int profile(Invocation& invocation) {
  const std::vector<pid_t> pids = pids_or_target(invocation, "profile");
  const Duration duration = invocation.duration("for").value_or(common::kDefaultProfile);
  if (duration < common::kShortestProfile || duration > common::kLongestProfile)
    throw UsageError{fmt::format("--for: {}", common::kProfileLimits)};
  const std::optional<std::string> page = invocation.text("output");
  if (page) check_page_path(*page);

  if (::isatty(STDERR_FILENO) == 1)
    show_transient(fmt::format("Sampling for {}…", common::format_duration(duration)));
  const Profile taken =
      pids.empty() ? invocation.whole_target().profile(duration) : profile_of(pids, duration);
  if (::isatty(STDERR_FILENO) == 1) show_transient("");
  if (taken.ranks.empty()) throw std::runtime_error{"the processes ended before the first sample"};
  print(invocation.json() ? profile_json(taken) : profile_text(taken, stdout_width()));
  if (page) write_page(*page, profile_page(taken, pids.empty() ? invocation.operands[0] : ""));
  return 0;
}

}  // namespace

Command profile_command() {
  return {
      .name = "profile",
      .summary = "Find the rank that holds the others back",
      .details =
          "It samples the running job, which needs no change, and "
          "shows how much of its time each rank works and waits for the others. Python frames need "
          "py-spy.",
      .operands = {"TARGET", 0, Operands::kMany},
      .options = {{"for", 0, "D", "Sample for this long, from 100ms to 1h (default 10s)"},
                  {"output", 'o', "FILE", "Also write an HTML page, with flame graphs"},
                  pid_option(),
                  this_node_option()},
      .examples = {{"tether profile train", "See which rank is slow, and where"},
                   {"tether profile train --for 1m --output train.html", "Get flame graphs"},
                   {"tether profile --pid 4242", "Profile the ranks of a torchrun or an mpirun"}},
      .run = profile};
}

}  // namespace tether::cli
