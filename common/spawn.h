// Starting a program with posix_spawn(3).
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace tether::common {

struct SpawnOptions {
  enum class Detach { no, process_group, session };

  // The descriptors that become the child's 1 and 2. Its stdin, and one left out, is /dev/null.
  std::optional<int> out{};
  std::optional<int> err{};
  std::optional<int> third{};  // Becomes its descriptor 3. It inherits no others.
  Detach detach = Detach::no;  // What it leads a new one of.
  bool inherit_variables = true;
};

// Starts argv[0], which is looked up in $PATH unless it has a slash, with every signal unblocked
// and at its default. The caller must reap it. Nothing, with errno set, on failure.
std::optional<pid_t> spawn(std::vector<std::string> argv, const SpawnOptions& options);

// Runs a program as spawn() does, and returns its stdout. Nothing unless it exits with 0.
std::optional<std::string> output_of(std::vector<std::string> argv);

}  // namespace tether::common
