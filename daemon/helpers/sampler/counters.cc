#include "daemon/helpers/sampler/counters.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <thread>

#include "daemon/helpers/stacks/observe.h"

namespace tether::sampler {
namespace {

using core::Duration;

std::string proc_file(pid_t pid, const std::string& name) {
  return common::read_file(stacks::proc_path(pid, name), 8192).value_or("");
}

// The number after `key`, which begins a line. 0 if there is none.
std::uint64_t number_after(const std::string& text, std::string_view key, int base = 10) {
  const std::size_t at = text.starts_with(key) ? 0 : text.find("\n" + std::string{key});
  if (at == std::string::npos) return 0;
  return std::strtoull(text.c_str() + at + key.size() + (at > 0 ? 1 : 0), nullptr, base);
}

// A counter starts again when its file is opened anew, or its process is replaced.
template <typename T>
T growth(T now, T before) {
  return now > before ? now - before : T{};
}

// Only `running`, `queued` and `wakes`, which are in one small file. Here `wakes` counts every turn
// on a CPU.
core::Effort turns_of(pid_t pid, pid_t thread) {
  std::istringstream fields{proc_file(pid, fmt::format("task/{}/schedstat", thread))};
  std::int64_t running = 0;
  std::int64_t queued = 0;
  std::uint64_t turns = 0;
  fields >> running >> queued >> turns;
  return {Duration{running}, Duration{queued}, turns};
}

bool is_log(const std::string& path, std::uint64_t flags) {
  const std::string name = path.substr(path.rfind('/') + 1);
  const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
  return (flags & O_APPEND) != 0 || has("log") || has("tfevents") || has(".wandb") ||
         name.ends_with(".out") || name.ends_with(".err");
}

bool ends_line(pid_t pid, int fd, std::uint64_t offset) {
  const std::string path = stacks::proc_path(pid, fmt::format("fd/{}", fd));
  const common::Fd file{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
  char last = 0;
  return ::pread(file.get(), &last, 1, static_cast<off_t>(offset - 1)) == 1 && last == '\n';
}

}  // namespace

core::Effort effort_of(pid_t pid, pid_t thread) {
  const std::string folder = fmt::format("task/{}/", thread);
  core::Effort effort = turns_of(pid, thread);
  const std::string stat = proc_file(pid, folder + "stat");
  std::istringstream fields{stat.substr(stat.rfind(')') + 1)};
  std::string state;
  std::array<std::int64_t, 12> numbers{};  // Fields 4 to 15 of proc(5).
  fields >> state;
  for (std::int64_t& number : numbers) fields >> number;
  effort.faults = numbers[6] + numbers[8];
  if (effort.running == Duration{}) {  // The kernel keeps no finer figures.
    effort.running =
        Duration{std::chrono::seconds{numbers[10] + numbers[11]}} / ::sysconf(_SC_CLK_TCK);
  }
  effort.wakes = number_after(proc_file(pid, folder + "status"), "voluntary_ctxt_switches:");
  const std::string io = proc_file(pid, folder + "io");
  effort.read = number_after(io, "rchar:");
  effort.written = number_after(io, "wchar:");
  effort.writes = number_after(io, "syscw:");
  return effort;
}

core::Effort operator-(const core::Effort& now, const core::Effort& before) {
  return {growth(now.running, before.running), growth(now.queued, before.queued),
          growth(now.wakes, before.wakes),     growth(now.faults, before.faults),
          growth(now.read, before.read),       growth(now.written, before.written),
          growth(now.writes, before.writes)};
}

double crowding() {
  double load = 0;
  ::getloadavg(&load, 1);
  return load / std::max(std::thread::hardware_concurrency(), 1U);
}

Totals::Totals(const stacks::Part& rank, pid_t leader, Channels& channels) {
  for (const os::Process& listed : rank.processes) {
    const std::optional<os::Process> process = os::find_process(listed.id);
    if (!process) continue;
    cpu_[process->id] = process->cpu_time;
    cpu_with_children_ += process->cpu_time + process->children_cpu_time;
    most_memory_ += process->rss;
    const std::string io = proc_file(process->id.pid, "io");
    written_by_others_ += number_after(io, "wchar:");
    writes_by_others_ += number_after(io, "syscw:");
    add_threads(*process, leader);
    add_files(process->id.pid, channels);
  }
  const std::string own = proc_file(leader, fmt::format("task/{}/io", leader));
  written_by_others_ = growth(written_by_others_, number_after(own, "wchar:"));
  writes_by_others_ = growth(writes_by_others_, number_after(own, "syscw:"));
  const std::string machine = common::read_file("/proc/vmstat").value_or("");
  disk_bytes_ = number_after(machine, "nr_written ") * ::sysconf(_SC_PAGESIZE) +
                (number_after(machine, "pgpgin ") << 10);
}

void Totals::add_threads(const os::Process& process, pid_t leader) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry{stacks::proc_path(process.id.pid, "task"), error},
       end;
       entry != end && workers_.size() < stacks::kMostThreads; entry.increment(error)) {
    const pid_t thread = std::atoi(entry->path().filename().c_str());
    if (thread != leader) workers_[thread] = {process.id, thread, turns_of(process.id.pid, thread)};
  }
}

// It asks the file system nothing, since that may be what hangs.
void Totals::add_files(pid_t pid, Channels& channels) {
  const std::map<int, std::string>& open = channels.files_of(pid);
  for (const auto& [fd, path] : open) {
    if (const Socket* socket = channels.socket(path); socket != nullptr && socket->is_tcp) {
      sockets_[path] = *socket;
    }
    if (!path.starts_with('/') || path.starts_with("/dev/") || path.starts_with("/proc/") ||
        path.starts_with("/sys/") || fd == STDERR_FILENO) {
      continue;
    }
    const std::string info = proc_file(pid, fmt::format("fdinfo/{}", fd));
    const std::uint64_t flags = number_after(info, "flags:", 8);
    const bool is_written = (flags & O_ACCMODE) != O_RDONLY;
    if (is_written && is_log(path, flags)) continue;
    File& file = files_[path];
    const std::uint64_t offset = number_after(info, "pos:");
    if (offset >= file.offset) file = {pid, fd, offset, is_written};
  }
}

void Totals::add_file_movement(const Totals& before, core::Movement& moved) const {
  for (const auto& [path, file] : files_) {
    const auto earlier = before.files_.find(path);
    if (earlier == before.files_.end()) continue;
    const std::uint64_t bytes = growth(file.offset, earlier->second.offset);
    if (bytes == 0) continue;
    const bool is_text = file.is_written && ends_line(file.pid, file.fd, file.offset);
    (is_text ? moved.file_text : moved.file_data) += bytes;
  }
}

void Totals::add_socket_movement(const Totals& before, const std::vector<std::string>& awaited,
                                 core::Movement& moved) const {
  for (const auto& [name, socket] : sockets_) {
    const auto earlier = before.sockets_.find(name);
    const Socket start = earlier != before.sockets_.end() ? earlier->second : Socket{};
    const std::uint64_t received = growth(socket.received, start.received);
    const std::uint64_t sent = growth(socket.sent, start.sent);
    moved.socket_bytes += received + sent;
    if (sent == 0) moved.received_unasked += received;
    if (std::ranges::count(awaited, name) > 0)
      moved.awaited_bytes = moved.awaited_bytes.value_or(0) + received + sent;
  }
}

core::Movement Totals::since(const Totals& before, const std::vector<std::string>& awaited) const {
  core::Movement moved{.written_by_others = growth(written_by_others_, before.written_by_others_),
                       .writes_by_others = growth(writes_by_others_, before.writes_by_others_),
                       .new_memory = growth(most_memory_, before.most_memory_),
                       .disk_bytes = growth(disk_bytes_, before.disk_bytes_)};
  add_file_movement(before, moved);
  add_socket_movement(before, awaited, moved);
  Duration lasting{};
  for (const auto& [process, used] : cpu_) {
    const auto earlier = before.cpu_.find(process);
    if (earlier != before.cpu_.end()) lasting += growth(used, earlier->second);
  }
  moved.brief_children = growth(growth(cpu_with_children_, before.cpu_with_children_), lasting);
  return moved;
}

std::optional<Totals::Worker> Totals::busiest_since(const Totals& before) const {
  std::optional<Worker> busiest;
  for (auto [thread, worker] : workers_) {
    const auto earlier = before.workers_.find(thread);
    if (earlier != before.workers_.end()) worker.effort = worker.effort - earlier->second.effort;
    if (!busiest || worker.effort.running > busiest->effort.running) busiest = worker;
  }
  return busiest;
}

}  // namespace tether::sampler
