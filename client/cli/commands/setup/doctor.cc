#include <fmt/format.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <sstream>

#include "client/cli/commands/commands.h"
#include "client/cli/output/console.h"
#include "client/cli/output/finding.h"
#include "client/cli/output/json.h"
#include "common/os/process_handle.h"
#include "common/os/socket.h"
#include "common/text.h"
#include "common/variables.h"
#include "common/version.h"

namespace tether::cli {
namespace {

using Health = Finding::State;

Finding examine_daemon(const DaemonStatus& daemon) {
  const std::string detail = fmt::format("version {}, pid {}, {}", daemon.version, daemon.pid,
                                         daemon.on_demand ? "started on demand" : "a service");
  if (daemon.version == common::version()) return {"daemon", Health::ok, detail};
  return {"daemon", Health::limited,
          fmt::format("{}; this command is {}", detail, common::version()),
          "To change: tether daemon stop --keep-tasks && tether daemon start"};
}

Finding examine_home(const DaemonStatus& daemon, bool is_local) {
  if (!daemon.store_error.empty()) {
    return {"home", Health::broken, daemon.home + ": " + daemon.store_error,
            "Make room on that disk. No new group is accepted until then."};
  }
  static const std::map<std::uint32_t, std::string_view> kNetworkTypes{
      {0x6969, "NFS"},      {0x0bd00bd0, "Lustre"}, {0x47504653, "GPFS"}, {0x19830326, "BeeGFS"},
      {0x00c36400, "Ceph"}, {0xff534d42, "SMB"},    {0xfe534d42, "SMB"}};
  struct statfs disk {};
  if (is_local) ::statfs(daemon.home.c_str(), &disk);
  const auto network = kNetworkTypes.find(static_cast<std::uint32_t>(disk.f_type));
  if (network == kNetworkTypes.end()) return {"home", Health::ok, daemon.home};
  return {"home", Health::limited,
          fmt::format("{} is on {}, so each start and each line of output goes over the network",
                      daemon.home, network->second),
          "For speed, set TETHER_HOME to a folder on a local disk."};
}

Finding examine_limits(const DaemonStatus& daemon) {
  if (daemon.no_limits.empty()) return {"limits", Health::ok, "on memory, CPUs and processes"};
  // The daemon says what is missing and then, after a semicolon, what to do.
  const std::size_t end = daemon.no_limits.find("; ");
  std::string advice = end == std::string::npos ? "" : daemon.no_limits.substr(end + 2);
  if (!advice.empty()) advice = "To get them, " + advice;
  const char* lead =
      daemon.no_limits.starts_with("only ") ? "" : "none on memory, CPUs or processes: ";
  return {"limits", Health::limited, lead + daemon.no_limits.substr(0, end), advice};
}

Finding examine_gpus(const DaemonStatus& daemon) {
  return {"GPUs", Health::ok,
          daemon.gpus.empty() ? "none found; `gpus` in tetherd.toml can name some"
                              : fmt::format("{} for --gpus to hand out", daemon.gpus.size())};
}

Finding examine_kernel() {
  utsname system{};
  ::uname(&system);
  if (os::has_pidfds())
    return {"kernel", Health::ok, fmt::format("Linux {}, with pidfds", system.release)};
  return {"kernel", Health::limited,
          fmt::format("Linux {} has no usable pidfds, so a killed client or member is noticed up "
                      "to {} ms late",
                      system.release, os::kExitCheckPeriod.count()),
          "They need Linux 5.3, and a sandbox that allows them."};
}

Finding examine_users() {
  if (os::can_identify_peers()) return {"users", Health::ok, "a system daemon could serve several"};
  return {"users", Health::limited,
          "this kernel does not tell who is calling, so a daemon serves one user",
          "Let each user run a daemon of their own, which is the default."};
}

Finding examine_proc() {
  if (!os::find_process(::getpid())) {
    return {"/proc", Health::broken, "it does not show this process",
            "Mount a /proc for this container."};
  }
  std::string options;
  std::istringstream mounts{common::read_file("/proc/self/mounts").value_or("")};
  for (std::string line; std::getline(mounts, line);) {
    if (line.find(" /proc proc ") != std::string::npos) options = line;
  }
  if (options.find("hidepid=") == std::string::npos || ::geteuid() == 0) {
    return {"/proc", Health::ok, "shows all of a task's processes"};
  }
  return {"/proc", Health::limited,
          "hidepid hides programs such as ssh-agent: they are stopped with their task, but have no "
          "stacks or figures",
          "An admin can exempt a group with the mount option gid=."};
}

Finding examine_tracing() {
  char byte = 0;
  const iovec own{&byte, 1};
  if (::process_vm_readv(::getpid(), &own, 1, &own, 1, 0) < 0) {
    return {"stacks", Health::limited, "this sandbox forbids tracing, so frames may be missing",
            errno == ENOSYS ? "Use a container runtime that has process_vm_readv, such as runc."
                            : "Start the container with --cap-add SYS_PTRACE."};
  }
  const std::string scope = common::read_file("/proc/sys/kernel/yama/ptrace_scope", 1).value_or("");
  if (scope == "3" || (scope == "2" && ::geteuid() != 0)) {
    return {"stacks", Health::limited,
            "Yama forbids tracing, so stacks show only each thread's state",
            fmt::format("An admin can set kernel.yama.ptrace_scope to 1{}.",
                        scope == "3" ? ", which takes a reboot" : "")};
  }
  return {"stacks", Health::ok,
          scope == "1" ? "native frames, through the keepers (Yama)" : "native frames"};
}

Finding examine_py_spy() {
  std::vector<std::string> folders = common::path_folders();
  folders.push_back(common::program_folder() + "/../libexec/tether/bin");
  const bool found = std::ranges::any_of(folders, [](const std::string& folder) {
    return ::access((folder + "/py-spy").c_str(), X_OK) == 0;
  });
  if (found) return {"Python", Health::ok, "frames in stacks, through py-spy"};
  return {"Python", Health::limited,
          "no frames in stacks, unless py-spy is beside a task's interpreter",
          "To get them: pip install py-spy"};
}

// The detail and the advice are wrapped in a column of their own.
std::string finding_text(const Finding& finding, std::size_t width) {
  std::string text;
  std::string line = fmt::format("{:<8}{:<8}", finding.subject, to_string(finding.state));
  const std::size_t margin = line.size();
  const auto end_line = [&] {
    if (line.size() > margin) text += std::exchange(line, std::string(margin, ' ')) + '\n';
  };
  for (const std::string& paragraph : {finding.detail, finding.advice}) {
    std::istringstream words{common::printable(paragraph)};
    for (std::string word; words >> word; line += ' ' + word) {
      if (line.size() + 1 + word.size() > width) end_line();
    }
    end_line();
  }
  return text;
}

int examine_host(Invocation& invocation) {
  std::vector<Finding> findings;
  try {
    const Client& client = invocation.client();
    const DaemonStatus daemon = client.start_daemon();
    findings = {examine_daemon(daemon), examine_home(daemon, client.address().starts_with("unix:")),
                examine_limits(daemon), examine_gpus(daemon)};
  } catch (const Error& error) {
    findings.push_back({"daemon", Health::broken, error.what()});
  }
  findings.insert(findings.end(), {examine_kernel(), examine_proc(), examine_users(),
                                   examine_tracing(), examine_py_spy()});
  std::string text;
  for (const Finding& finding : findings) {
    text += finding_text(finding, std::min<std::size_t>(stdout_width().value_or(80), 100));
  }
  print(invocation.json() ? findings_json(findings) : text);
  return std::ranges::count(findings, Health::broken, &Finding::state) > 0 ? kExitFailed : 0;
}

}  // namespace

Command doctor_command() {
  return {.name = "doctor",
          .summary = "Say what works on this host, and how to get the rest",
          .details = "Starts the daemon unless it runs. Exits with 1 if something is broken.",
          .examples = {{"tether doctor", "Check a new machine or container"}},
          .run = examine_host};
}

}  // namespace tether::cli
