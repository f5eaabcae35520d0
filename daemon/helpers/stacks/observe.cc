#include "daemon/helpers/stacks/observe.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <initializer_list>
#include <sstream>

#include <fmt/format.h>
#include "common/fd.h"
#include "common/os/process_handle.h"
#include "daemon/helpers/stacks/access.h"

namespace tether::stacks {
namespace {

std::string read_thread_file(pid_t pid, pid_t thread, const char* name) {
  return common::read_file(proc_path(pid, fmt::format("task/{}/{}", thread, name))).value_or("");
}

bool is_one_of(long call, std::initializer_list<long> calls) {
  return std::ranges::find(calls, call) != calls.end();
}

bool is_epoll(long call) {
#ifdef SYS_epoll_wait
  if (call == SYS_epoll_wait) return true;
#endif
  return is_one_of(call, {SYS_epoll_pwait, SYS_epoll_pwait2});
}

// With no descriptors, poll and select are ways to sleep.
bool polls_descriptors(const KernelEntry& entry) {
#ifdef SYS_poll
  if (entry.call == SYS_poll) return entry.second_argument != 0;
  if (entry.call == SYS_select) return entry.first_argument != 0;
#endif
  if (entry.call == SYS_ppoll) return entry.second_argument != 0;
  return (entry.call == SYS_pselect6 && entry.first_argument != 0) || is_epoll(entry.call);
}

Blocked blocked_in_call(pid_t pid, const KernelEntry& entry) {
  if (is_one_of(entry.call, {SYS_wait4, SYS_waitid, SYS_rt_sigsuspend})) return Blocked::child;
  if (polls_descriptors(entry) ||
      is_one_of(entry.call, {SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_sendto, SYS_sendmsg,
                             SYS_accept, SYS_accept4, SYS_connect})) {
    return Blocked::socket;
  }
  if (!is_one_of(entry.call, {SYS_read, SYS_readv, SYS_write, SYS_writev})) return Blocked::other;
  const std::string file = link_target(proc_path(pid, fmt::format("fd/{}", entry.first_argument)));
  return file.starts_with("socket:") ? Blocked::socket : Blocked::other;
}

Blocked blocked_in_channel(std::string_view channel) {
  const auto has = [&](std::string_view part) {
    return channel.find(part) != std::string_view::npos;
  };
  if (channel == "do_wait") return Blocked::child;
  if (has("pipe_")) return Blocked::pipe;
  const bool is_socket = has("sk_wait") || has("sk_stream") || has("unix_stream") ||
                         has("inet_csk") || has("skb_wait") || has("poll") ||
                         channel == "wait_woken";
  return is_socket ? Blocked::socket : Blocked::other;
}

std::optional<Thread> observe_thread(pid_t pid, pid_t id) {
  const std::string stat = read_thread_file(pid, id, "stat");
  const std::size_t open = stat.find('(');
  const std::size_t close = stat.rfind(") ");
  if (close == std::string::npos || close + 2 >= stat.size()) return std::nullopt;
  Thread thread{
      .id = id, .name = stat.substr(open + 1, close - open - 1), .state = stat[close + 2]};
  thread.wait_channel = read_thread_file(pid, id, "wchan");
  if (thread.wait_channel == "0") thread.wait_channel.clear();
  thread.blocked = blocked_in_channel(thread.wait_channel);
  const std::optional<KernelEntry> entry = kernel_entry(pid, id);
  if (entry && entry->call != SYS_restart_syscall && thread.blocked != Blocked::pipe) {
    thread.blocked = blocked_in_call(pid, *entry);
  }
  return thread;
}

}  // namespace

std::optional<Process> observe(const os::Process& process) {
  Process seen{
      .id = process.id, .parent = process.parent, .name = process.name, .command = process.name};
  std::optional<Thread> main = observe_thread(process.id.pid, process.id.pid);
  if (!main) return std::nullopt;
  seen.threads.push_back(std::move(*main));
  // A process lives on after its main thread if it has others.
  if (process.is_zombie() && observe_other_threads(seen).empty()) return std::nullopt;
  return seen;
}

std::vector<Thread> observe_other_threads(const Process& process) {
  std::vector<Thread> threads;
  std::error_code error;
  for (std::filesystem::directory_iterator entry{proc_path(process.id.pid, "task"), error}, end;
       entry != end && threads.size() + 1 < kMostThreads; entry.increment(error)) {
    const pid_t id = std::atoi(entry->path().filename().c_str());
    if (id == process.id.pid) continue;
    if (std::optional<Thread> thread = observe_thread(process.id.pid, id))
      threads.push_back(std::move(*thread));
  }
  return threads;
}

std::optional<KernelEntry> kernel_entry(pid_t pid, pid_t thread) {
  std::istringstream fields{system_call_of(pid, thread)};
  KernelEntry entry;
  if (!(fields >> entry.call)) return std::nullopt;
  std::vector<std::uint64_t> values;
  for (std::uint64_t value = 0; fields >> std::hex >> value;) values.push_back(value);
  if (values.size() < 2) return std::nullopt;
  entry.first_argument = values[0];
  entry.second_argument = values[1];
  entry.stack_pointer = values[values.size() - 2];
  entry.program_counter = values.back();
  return entry;
}

bool fails_if_stopped(os::ProcessId process, const KernelEntry& entry) {
  if (is_epoll(entry.call) || is_one_of(entry.call, {SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop,
                                                     SYS_io_getevents, SYS_io_uring_enter})) {
    return true;
  }
  if (polls_descriptors(entry) || blocked_in_call(process.pid, entry) != Blocked::socket)
    return false;
  // A call on a socket fails only if the socket has a timeout. To see that, we need a copy of it.
  const common::Fd socket =
      os::ProcessHandle{process}.copy_descriptor(static_cast<int>(entry.first_argument));
  return std::ranges::any_of(std::initializer_list<int>{SO_RCVTIMEO, SO_SNDTIMEO}, [&](int option) {
    timeval limit{};
    socklen_t size = sizeof limit;
    return ::getsockopt(socket.get(), SOL_SOCKET, option, &limit, &size) != 0 ||
           limit.tv_sec != 0 || limit.tv_usec != 0;
  });
}

std::string proc_path(pid_t pid, const std::string& entry) {
  return fmt::format("/proc/{}/{}", pid, entry);
}

std::string link_target(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::read_symlink(path, ignored);
}

}  // namespace tether::stacks
