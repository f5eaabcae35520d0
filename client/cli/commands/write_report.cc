#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "client/cli/commands/commands.h"
#include "client/cli/output/json.h"
#include "common/fd.h"
#include "common/user_signals.h"

namespace tether::cli {
namespace {

// A reader sees the whole file or none.
void replace_file(const std::string& folder, const std::string& name, const std::string& content) {
  if (!common::make_folders(folder, 0700)) common::throw_errno("cannot make the folder " + folder);
  const std::string path = folder + "/" + name;
  std::string temporary = folder + "/." + name + ".XXXXXX";
  common::Fd file{::mkostemp(temporary.data(), O_CLOEXEC)};
  if (!file) common::throw_errno("cannot write " + path);
  // A network file system may report a failed write only at the close.
  if (!common::write_all(file.get(), content) || ::close(file.release()) != 0 ||
      ::rename(temporary.c_str(), path.c_str()) != 0) {
    const int error = errno;
    ::unlink(temporary.c_str());
    errno = error;
    common::throw_errno("cannot write " + path);
  }
}

int write_report(Invocation& invocation) {
  common::ignore_user_signals();
  const Client& client = invocation.client({.start_daemon = false, .patience = Patience::always});
  GroupStatus group = client.group(invocation.operands[0]).status();
  // The group does not end before this command has.
  group.state = group.outcome.value_or(group.state);
  replace_file(invocation.operands[1], "report.json", group_json(group));
  return 0;
}

}  // namespace

Command write_report_command() {
  return {.name = "write-report",
          .summary = "Write DIR/report.json; the daemon runs this as a group with --log-dir ends",
          .operands = {"GROUP DIR", 2, 2},
          .hidden = true,
          .run = write_report};
}

}  // namespace tether::cli
