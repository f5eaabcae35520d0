#include "daemon/helpers/sampler/channels.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "daemon/helpers/stacks/observe.h"

namespace tether::sampler {
namespace {

using core::Doing;

constexpr std::size_t kMostFilesRead = 4096;  // Of a process.

bool is_terminal(std::string_view file) {
  return file.starts_with("/dev/pts/") || file.starts_with("/dev/tty");
}

}  // namespace

const std::map<int, std::string>& Channels::files_of(pid_t pid) {
  const auto [entry, is_new] = files_.try_emplace(pid);
  if (!is_new) return entry->second;
  std::error_code error;
  for (std::filesystem::directory_iterator file{stacks::proc_path(pid, "fd"), error}, end;
       file != end && entry->second.size() < kMostFilesRead; file.increment(error)) {
    entry->second[std::atoi(file->path().filename().c_str())] = stacks::link_target(file->path());
  }
  return entry->second;
}

const Socket* Channels::socket(const std::string& file) {
  if (!file.starts_with("socket:")) return nullptr;
  if (!sockets_) sockets_ = read_sockets();
  const auto found = sockets_->find(file);
  return found != sockets_->end() ? &found->second : nullptr;
}

bool Channels::holds(pid_t pid, const std::string& file) {
  return std::ranges::any_of(files_of(pid), [&](const auto& open) { return open.second == file; });
}

Doing Channels::other_end(const stacks::Part& rank, pid_t pid, const std::string& file) {
  if (is_terminal(file)) return Doing::person;
  const Socket* known = socket(file);
  if (known != nullptr && known->listens) return Doing::clients;
  const bool is_pipe = file.starts_with("pipe:");
  if (!is_pipe && !file.starts_with("socket:")) return Doing::helper;
  const std::string& other = known != nullptr ? known->peer : file;
  const auto has_it = [&](const os::Process& process) {
    const bool is_this_end = other == file && process.id.pid == pid;
    return !is_this_end && holds(process.id.pid, other);
  };
  if (is_pipe) {
    // All of a task's processes share its input and output, whose other ends its keeper has.
    pid_t parent = rank.processes[0].parent;
    for (std::optional<os::Process> above; (above = os::find_process(parent));) {
      if (above->name == "tether-keeper") break;
      parent = above->parent;
    }
    if (holds(parent, file)) return Doing::person;
  }
  if (std::ranges::any_of(rank.processes, has_it)) return Doing::helper;
  const bool leads_to_rank = std::ranges::any_of(ranks_, [&](const stacks::Part& part) {
    return std::ranges::any_of(part.processes, has_it);
  });
  if (leads_to_rank) return Doing::peer;
  return is_pipe ? Doing::helper : Doing::outside;
}

Doing Channels::awaited_by(const stacks::Part& rank, pid_t pid, const stacks::Thread& thread) {
  // A named pipe has no other end to find until somebody opens it.
  const bool is_named_pipe = thread.blocked == stacks::Blocked::pipe &&
                             (thread.awaited.empty() || thread.awaited[0].starts_with('/'));
  if (is_named_pipe) return Doing::peer;
  std::set<Doing> ends;
  for (const std::string& file : thread.awaited) ends.insert(other_end(rank, pid, file));
  // Of several, the one that is least likely to mean a hang.
  for (const Doing end : {Doing::person, Doing::clients, Doing::outside, Doing::peer}) {
    if (ends.contains(end)) return end;
  }
  return Doing::helper;
}

}  // namespace tether::sampler
