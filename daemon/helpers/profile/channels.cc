#include "daemon/helpers/profile/channels.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>

#include "common/fd.h"
#include "daemon/helpers/stacks/observe.h"

namespace tether::profile {
namespace {

// A row of /proc/net/tcp. Each address is in hexadecimal, with its port.
struct Connection {
  std::string local;
  std::string remote;
  std::string file;
};

// An IPv6 socket shows an IPv4 address with a prefix, which its peer may not have.
std::string plain_address(const std::string& address) {
  constexpr std::string_view kMapped = "0000000000000000FFFF0000";
  return address.starts_with(kMapped) ? address.substr(kMapped.size()) : address;
}

std::vector<Connection> connections_seen_by(pid_t pid) {
  std::vector<Connection> all;
  for (const char* name : {"net/tcp", "net/tcp6"}) {
    std::istringstream lines{
        common::read_file(stacks::proc_path(pid, name), 16 << 20).value_or("")};
    for (std::string line; std::getline(lines, line);) {
      std::istringstream words{line};
      std::array<std::string, 10> fields;
      for (std::string& field : fields) words >> field;
      all.push_back({plain_address(fields[1]), plain_address(fields[2]),
                     fmt::format("socket:[{}]", fields[9])});
    }
  }
  return all;
}

bool has_open(pid_t pid, const std::string& file) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry{stacks::proc_path(pid, "fd"), error}, end;
       entry != end; entry.increment(error)) {
    if (stacks::link_target(entry->path()) == file) return true;
  }
  return false;
}

}  // namespace

void Channels::set_parts(const std::vector<stacks::Part>& parts) {
  std::map<pid_t, std::string> rank_of;
  for (const stacks::Part& part : parts) {
    for (const os::Process& process : part.processes) rank_of[process.id.pid] = part.name;
  }
  const std::lock_guard lock{mutex_};
  if (rank_of != rank_of_) known_.clear();
  rank_of_ = std::move(rank_of);
}

Wait Channels::wait_of(const std::string& rank, pid_t pid, const stacks::Thread& thread) {
  if (thread.blocked != stacks::Blocked::socket && thread.blocked != stacks::Blocked::pipe)
    return Wait::none;
  Wait surest = thread.awaited.empty() ? Wait::outside : Wait::none;
  for (const std::string& file : thread.awaited)
    surest = std::max(surest, wait_on(rank, pid, file));
  return surest;
}

Wait Channels::wait_on(const std::string& rank, pid_t pid, const std::string& file) {
  if (file.empty() || file.starts_with("anon_inode:") || file.starts_with("/dev/pts/"))
    return Wait::none;
  const std::lock_guard lock{mutex_};
  const auto [entry, is_new] = known_.try_emplace({rank, file});
  if (is_new) entry->second = find_other_end(rank, pid, file);
  return entry->second;
}

Wait Channels::find_other_end(const std::string& rank, pid_t pid, const std::string& file) const {
  // Both ends of a pipe are the same file. That of a named one is opened only while it is in use.
  if (!file.starts_with("socket:"))
    return wait_for_holder(rank, pid, file, file.starts_with('/') ? Wait::channel : Wait::outside);
  const std::vector<Connection> all = connections_seen_by(pid);
  const auto ours = std::ranges::find(all, file, &Connection::file);
  if (ours == all.end()) return Wait::channel;
  const auto theirs = std::ranges::find_if(all, [&](const Connection& other) {
    return other.local == ours->remote && other.remote == ours->local;
  });
  // A connection that has not been accepted yet has no file.
  if (theirs == all.end() || theirs->file == "socket:[0]") return Wait::channel;
  return wait_for_holder(rank, 0, theirs->file, Wait::outside);
}

Wait Channels::wait_for_holder(const std::string& rank, pid_t pid, const std::string& file,
                               Wait unheld) const {
  Wait wait = unheld;
  for (const auto& [other, its_rank] : rank_of_) {
    if (other == pid || !has_open(other, file)) continue;
    if (its_rank != rank) return Wait::peer;
    wait = Wait::none;
  }
  return wait;
}

}  // namespace tether::profile
