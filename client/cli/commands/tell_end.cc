#include <sys/mman.h>
#include <unistd.h>

#include "client/cli/commands/commands.h"
#include "client/cli/output/json.h"
#include "client/src/wire/parse_group.h"
#include "common/fd.h"
#include "common/os/process.h"

namespace tether::cli {
namespace {

int tell_end(Invocation& invocation) {
  const std::optional<std::string> bytes = common::read_file(invocation.operands[0], SIZE_MAX);
  if (!bytes) common::throw_errno("cannot read " + invocation.operands[0]);
  // Unlike a pipe, this needs nobody to stay and feed it.
  const common::Fd input{::memfd_create("group.json", MFD_CLOEXEC)};
  if (!common::write_all(input.get(), group_json(detail::parse_group(*bytes))) ||
      ::lseek(input.get(), 0, SEEK_SET) != 0 || ::dup2(input.get(), STDIN_FILENO) < 0) {
    common::throw_errno("cannot pass on the group's JSON");
  }
  ::execvp(invocation.program[0].c_str(), os::c_strings(invocation.program).data());
  common::throw_errno("cannot run " + invocation.program[0]);
}

}  // namespace

Command tell_end_command() {
  return {
      .name = "tell-end",
      .summary = "Run CMD with the JSON of the group in FILE; the daemon runs this for its hooks",
      .operands = {"FILE", 1, 1},
      .takes_program = true,
      .hidden = true,
      .run = tell_end};
}

}  // namespace tether::cli
