// tether-chore: removes a path or unlinks shared memory. The daemon runs it under a keeper, as the
// group's owner, because that may take any time. The last line on stderr says why it failed.

#include <sys/mman.h>

#include <cerrno>
#include <cstdio>
#include <string>
#include <vector>

#include "common/fd.h"
#include "common/os/remove_tree.h"
#include "common/text.h"
#include "common/user_signals.h"

namespace {

using namespace tether;

std::optional<std::string> unlink_shm(const std::string& name) {
  if (::shm_unlink(name.c_str()) == 0 || errno == ENOENT) return std::nullopt;
  return "cannot unlink " + common::in_quotes(name) + ": " + common::error_text(errno);
}

std::optional<std::string> perform(const std::vector<std::string>& args) {
  const std::string action = args.size() == 2 ? args[0] : "";
  if (action == "remove-scratch") return os::remove_tree(args[1]);
  if (action == "unlink-shm") return unlink_shm(args[1]);
  if (action != "remove") return "tether-chore is run by tetherd, not by hand";
  if (auto objection = os::objection_to_removing(args[1])) return objection;
  return os::remove_tree(args[1], os::Links::refuse);
}

}  // namespace

int main(int argc, char** argv) {
  tether::common::ignore_user_signals();
  const std::optional<std::string> error = perform({argv + 1, argv + argc});
  if (error) std::fprintf(stderr, "%s\n", error->c_str());
  return error ? 1 : 0;
}
