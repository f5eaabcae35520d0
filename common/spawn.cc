#include "common/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace tether::common {

std::optional<pid_t> spawn(std::vector<std::string> argv, const SpawnOptions& options) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  // The copies come first: if the caller has closed its stdin, a source may be descriptor 0.
  const std::array<std::optional<int>, 4> sources{{{}, options.out, options.err, options.third}};
  for (int fd = 3; fd > 0; --fd) {
    if (sources[fd]) ::posix_spawn_file_actions_adddup2(&actions, *sources[fd], fd);
  }
  for (int fd = 0; fd < 3; ++fd) {
    if (!sources[fd]) ::posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
  }
  ::posix_spawn_file_actions_addclosefrom_np(&actions, options.third ? 4 : 3);

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  short flags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
  if (options.detach == SpawnOptions::Detach::process_group) flags |= POSIX_SPAWN_SETPGROUP;
  if (options.detach == SpawnOptions::Detach::session) flags |= POSIX_SPAWN_SETSID;
  ::posix_spawnattr_setflags(&attributes, flags);

  std::vector<char*> words;
  words.reserve(argv.size() + 1);
  for (std::string& word : argv) words.push_back(word.data());
  words.push_back(nullptr);
  pid_t pid = 0;
  char* no_variables = nullptr;
  const int error = ::posix_spawnp(&pid, words[0], &actions, &attributes, words.data(),
                                   options.inherit_variables ? environ : &no_variables);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  errno = error;
  return error == 0 ? std::optional{pid} : std::nullopt;
}

}  // namespace tether::common
