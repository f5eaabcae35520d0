#include "daemon/helpers/stacks/access.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <fmt/format.h>
#include <array>
#include <cerrno>

#include "common/os/socket.h"
#include "common/os/trace.h"
#include "daemon/keeper/formats/trace_request.h"

namespace tether::stacks {
namespace {

using keeper::TraceRequest;

constexpr int kKeeperPatienceMs = 2000;

// A process may have changed or overwritten its environment, so its ancestors are tried too.
std::string keeper_socket_of(pid_t pid) {
  const std::string start = '\0' + std::string{keeper::kKeeperVariable};
  for (auto process = os::find_process(pid); process && process->name != "tether-keeper";
       process = os::find_process(process->parent)) {
    const std::string variables =
        '\0' + common::read_file(fmt::format("/proc/{}/environ", process->id.pid)).value_or("");
    if (const std::size_t at = variables.find(start); at != std::string::npos) {
      return variables.c_str() + at + start.size();
    }
  }
  return "";
}

// The stream on which the keeper answers. Empty if it cannot be asked.
common::Fd send_to_keeper(const TraceRequest& request) {
  const std::string path = keeper_socket_of(request.pid);
  std::array<int, 2> ends{};
  if (path.empty() || ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return {};
  }
  common::Fd ours{ends[0]};
  const common::Fd theirs{ends[1]};
  const common::Fd socket{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  const std::string_view bytes{reinterpret_cast<const char*>(&request), sizeof request};
  // A keeper's socket may hold as few as ten datagrams.
  for (int waited = 0; waited < kKeeperPatienceMs; ++waited) {
    if (os::send_message(socket.get(), bytes, theirs.get(), path)) return ours;
    if (errno != EAGAIN) break;
    ::poll(nullptr, 0, 1);
  }
  return {};
}

// The answer is empty if there is no need to ask, and if the keeper gives none.
os::Message ask_keeper(TraceRequest::Wish wish, pid_t pid, pid_t thread) {
  os::Message answer;
  const std::optional<os::Process> process =
      may_read_memory(pid) ? std::nullopt : os::find_process(pid);
  if (!process) return answer;
  const common::Fd stream = send_to_keeper(
      {.wish = wish, .start_ticks = process->id.start_ticks, .pid = pid, .thread = thread});
  for (pollfd readable{stream.get(), POLLIN};
       stream && ::poll(&readable, 1, kKeeperPatienceMs) > 0;) {
    std::optional<os::Message> part = os::receive_message(stream.get());
    if (!part || part->data.empty()) break;
    answer.data += part->data;
    if (!part->passed.empty()) answer.passed = std::move(part->passed);
  }
  return answer;
}

}  // namespace

bool may_read_memory(pid_t pid) {
  // The kernel checks the right before it finds that nothing is mapped at address 0.
  char byte = 0;
  const iovec here{&byte, 1};
  const iovec there{nullptr, 1};
  return ::process_vm_readv(pid, &here, 1, &there, 1, 0) == 1 || errno != EPERM;
}

common::Fd open_memory(pid_t pid) {
  os::Message answer = ask_keeper(TraceRequest::Wish::memory, pid, pid);
  if (!answer.passed.empty()) return std::move(answer.passed[0]);
  return common::Fd{::open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDONLY | O_CLOEXEC)};
}

std::string system_call_of(pid_t pid, pid_t thread) {
  os::Message answer = ask_keeper(TraceRequest::Wish::system_call, pid, thread);
  if (!answer.data.empty()) return std::move(answer.data);
  return common::read_file(fmt::format("/proc/{}/task/{}/syscall", pid, thread)).value_or("");
}

std::string copy_of_thread(os::ProcessId process, pid_t thread, int memory) {
  os::Message answer = ask_keeper(TraceRequest::Wish::thread, process.pid, thread);
  return answer.data.empty() ? os::copy_thread(process, thread, memory) : std::move(answer.data);
}

}  // namespace tether::stacks
