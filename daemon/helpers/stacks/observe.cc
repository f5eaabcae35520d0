#include "daemon/helpers/stacks/observe.h"

#include <poll.h>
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

constexpr std::size_t kMostAwaited = 256;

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

bool is_poll(long call) {
#ifdef SYS_poll
  if (call == SYS_poll) return true;
#endif
  return call == SYS_ppoll;
}

bool is_select(long call) {
#ifdef SYS_select
  if (call == SYS_select) return true;
#endif
  return call == SYS_pselect6;
}

bool is_sleep(const KernelEntry& entry) {
#ifdef SYS_pause
  if (entry.call == SYS_pause) return true;
#endif
  // With no descriptors, poll and select are ways to sleep.
  return is_one_of(entry.call, {SYS_nanosleep, SYS_clock_nanosleep}) ||
         (is_poll(entry.call) && entry.second_argument == 0) ||
         (is_select(entry.call) && entry.first_argument == 0);
}

bool polls_descriptors(const KernelEntry& entry) {
  return (is_poll(entry.call) || is_select(entry.call) || is_epoll(entry.call)) && !is_sleep(entry);
}

bool is_socket_call(long call) {
  return is_one_of(call, {SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_sendto, SYS_sendmsg,
                          SYS_accept, SYS_accept4, SYS_connect});
}

bool is_read_or_write(long call) {
  return is_one_of(call, {SYS_read, SYS_readv, SYS_write, SYS_writev});
}

template <typename T>
std::vector<T> read_array(const common::Fd& memory, std::uint64_t address, std::uint64_t count) {
  std::vector<T> items(address != 0 ? std::min<std::uint64_t>(count, kMostAwaited) : 0);
  const ssize_t size =
      ::pread(memory.get(), items.data(), items.size() * sizeof(T), static_cast<off_t>(address));
  items.resize(std::max<ssize_t>(size, 0) / sizeof(T));
  return items;
}

std::vector<int> descriptors_in_epoll(pid_t pid, std::uint64_t epoll) {
  std::istringstream words{
      common::read_file(proc_path(pid, fmt::format("fdinfo/{}", epoll))).value_or("")};
  std::vector<int> found;
  for (std::string word; found.size() < kMostAwaited && words >> word;) {
    if (word == "tfd:") words >> found.emplace_back();
  }
  return found;
}

std::vector<int> awaited_descriptors(pid_t pid, const KernelEntry& entry) {
  if (is_socket_call(entry.call) || is_read_or_write(entry.call)) {
    return {static_cast<int>(entry.first_argument)};
  }
  if (!polls_descriptors(entry)) return {};
  if (is_epoll(entry.call)) return descriptors_in_epoll(pid, entry.first_argument);
  const common::Fd memory = open_memory(pid);
  std::vector<int> found;
  if (is_poll(entry.call)) {
    for (const pollfd& one :
         read_array<pollfd>(memory, entry.first_argument, entry.second_argument))
      found.push_back(one.fd);
    return found;
  }
  for (const std::uint64_t set : {entry.second_argument, entry.third_argument}) {
    const auto bits = read_array<std::uint8_t>(memory, set, (entry.first_argument + 7) / 8);
    for (std::size_t fd = 0; fd < 8 * bits.size(); ++fd) {
      if ((bits[fd / 8] >> (fd % 8) & 1) != 0) found.push_back(static_cast<int>(fd));
    }
  }
  return found;
}

Blocked blocked_in_call(pid_t pid, const KernelEntry& entry) {
  if (is_one_of(entry.call, {SYS_wait4, SYS_waitid, SYS_rt_sigsuspend})) return Blocked::child;
  if (is_sleep(entry)) return Blocked::sleep;
  if (entry.call == SYS_futex) return Blocked::lock;
  if (polls_descriptors(entry) || is_socket_call(entry.call)) return Blocked::socket;
  if (!is_read_or_write(entry.call)) return Blocked::other;
  const std::string file = link_target(proc_path(pid, fmt::format("fd/{}", entry.first_argument)));
  return file.starts_with("socket:") ? Blocked::socket : Blocked::other;
}

// Such a call returns what it has moved so far when its thread is stopped.
bool may_end_early(const KernelEntry& entry) {
  return is_one_of(entry.call, {SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg}) ||
         (entry.call == SYS_recvfrom && (entry.fourth_argument & MSG_WAITALL) != 0) ||
         (entry.call == SYS_recvmsg && (entry.third_argument & MSG_WAITALL) != 0);
}

Blocked blocked_in_channel(std::string_view channel) {
  const auto has = [&](std::string_view part) {
    return channel.find(part) != std::string_view::npos;
  };
  if (channel == "do_wait") return Blocked::child;
  if (has("pipe_") || has("fifo_") || channel == "wait_for_partner") return Blocked::pipe;
  if (has("nanosleep")) return Blocked::sleep;
  if (has("futex")) return Blocked::lock;
  const bool is_socket = has("sk_wait") || has("sk_stream") || has("unix_stream") ||
                         has("inet_csk") || has("skb_wait") || has("poll") ||
                         channel == "wait_woken";
  return is_socket ? Blocked::socket : Blocked::other;
}

}  // namespace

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
  for (const int fd : entry ? awaited_descriptors(pid, *entry) : std::vector<int>{}) {
    thread.awaited.push_back(link_target(proc_path(pid, fmt::format("fd/{}", fd))));
  }
  return thread;
}

std::optional<Process> observe(const os::Process& process) {
  Process seen{.id = process.id,
               .parent = process.parent,
               .name = process.name,
               .command = process.name,
               .rss = process.rss};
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
  if (values.size() > 4) {
    entry.third_argument = values[2];
    entry.fourth_argument = values[3];
  }
  entry.stack_pointer = values[values.size() - 2];
  entry.program_counter = values.back();
  return entry;
}

bool fails_if_stopped(os::ProcessId process, const KernelEntry& entry) {
  if (is_epoll(entry.call) || may_end_early(entry) ||
      is_one_of(entry.call, {SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop, SYS_io_getevents,
                             SYS_io_uring_enter})) {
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
