#include "common/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "common/fd.h"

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

std::optional<std::string> output_of(std::vector<std::string> argv) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return std::nullopt;
  const Fd reader{ends[0]};
  Fd writer{ends[1]};
  const std::optional<pid_t> pid = spawn(std::move(argv), {.out = writer.get()});
  if (!pid) return std::nullopt;
  writer.reset();
  std::string output;
  std::array<char, 4096> buffer;
  for (ssize_t got = 0;
       (got = TEMP_FAILURE_RETRY(::read(reader.get(), buffer.data(), buffer.size()))) > 0;) {
    output.append(buffer.data(), got);
  }
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(*pid, &status, 0));
  return status == 0 ? std::optional{output} : std::nullopt;
}

}  // namespace tether::common
