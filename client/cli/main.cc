#include <absl/synchronization/mutex.h>
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <cstdlib>

#include "client/cli/commands/commands.h"
#include "common/grpc/log.h"

namespace {

// Opens /dev/null in place of a closed stdin, stdout or stderr, or the next descriptor to be opened
// would be taken for it. It is read-only, so that a write still fails.
void fill_closed_stdio() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

void tune_grpc() {
  // Debian's Abseil has this on even in release builds, at a high price for each lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // stderr belongs to the task. Every failure reaches us as a status anyway.
  if (std::getenv("GRPC_TRACE") == nullptr) tether::common::silence_grpc();
}

}  // namespace

int main(int argc, char** argv) {
  ::mallopt(M_ARENA_MAX, 1);  // gRPC's threads would each set one up, and hardly use it.
  fill_closed_stdio();
  tune_grpc();
  tether::cli::execute({argv + (argc > 0 ? 1 : 0), argv + argc});
}
