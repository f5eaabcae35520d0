// tether-chore: the jobs that the daemon has done under a keeper, because they touch a user's files
// or processes and may take any time. The last line on stderr says why one failed.

#include <cstdio>
#include <string>
#include <vector>

#include "daemon/os/remove_tree.h"

namespace {

int fail(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() == 2 && args[0] == "remove") {
    const auto error = tether::os::remove_tree(args[1]);
    return error ? fail(*error) : 0;
  }
  return fail("tether-chore is run by tetherd, not by hand");
}
