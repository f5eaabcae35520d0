#include "daemon/keeper/tracing.h"

#include <fcntl.h>
#include <unistd.h>

#include <fmt/format.h>
#include <cstring>
#include <system_error>

#include "common/os/trace.h"
#include "daemon/keeper/formats/trace_request.h"
#include "daemon/keeper/task/owner.h"

namespace tether::keeper {
namespace {

bool is_below_us(os::ProcessId id) {
  std::optional<os::Process> process = os::find_process(id);
  while (process && process->parent != ::getpid()) process = os::find_process(process->parent);
  return process.has_value();
}

// The kernel checks the owner's right to trace the thread when this is opened.
common::Fd open_memory_as_owner(const std::string& thread_folder, const Launch& launch) {
  const AsOwner as_owner{launch};
  return common::Fd{as_owner ? ::open((thread_folder + "/mem").c_str(), O_RDONLY | O_CLOEXEC) : -1};
}

void answer_trace(const TraceRequest& request, int asker, const Launch& launch) {
  const os::ProcessId process{request.pid, request.start_ticks};
  const std::string folder = fmt::format("/proc/{}/task/{}", request.pid, request.thread);
  const common::Fd memory = open_memory_as_owner(folder, launch);
  if (!memory || !is_below_us(process)) return;
  switch (request.wish) {
    case TraceRequest::Wish::memory:
      os::send_message(asker, "m", memory.get());
      return;
    case TraceRequest::Wish::system_call:
      if (const AsOwner as_owner{launch}; as_owner) {
        os::send_message(asker, common::read_file(folder + "/syscall").value_or(""), -1);
      }
      return;
    case TraceRequest::Wish::thread: {
      const std::string copy = os::copy_thread(process, request.thread, memory.get());
      // That was done with our own rights, and the process may have become set-user-ID meanwhile.
      if (open_memory_as_owner(folder, launch)) os::send_message(asker, copy, -1);
      return;
    }
  }
}

}  // namespace

bool serve_trace_request(const os::Message& message, const Launch& launch) {
  TraceRequest request;
  if (message.data.size() != sizeof request || message.passed.size() != 1 ||
      !message.data.starts_with(request.mark.data())) {
    return false;
  }
  std::memcpy(&request, message.data.data(), sizeof request);
  const int asker = message.passed[0].get();
  const std::optional<os::Credentials> maker = os::peer_of(asker);
  try {
    if (maker && maker->uid == (launch.has_owner() ? launch.owner().uid() : ::geteuid())) {
      answer_trace(request, asker, launch);
    }
  } catch (const std::system_error&) {
    // No thread could be started. The asker does without those frames.
  }
  return true;
}

}  // namespace tether::keeper
