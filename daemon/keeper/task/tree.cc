#include "daemon/keeper/task/tree.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <thread>

#include "common/os/clock.h"
#include "common/os/process_handle.h"

namespace tether::keeper {
namespace {

using namespace std::chrono_literals;

// How long `tether run` may take to pass on a signal that it got together with the keeper.
constexpr auto kRepeatTime = 5s;

void signal_and_continue(os::ProcessId id, int signal) {
  // A stopped process would not see the signal until it was continued.
  const os::ProcessHandle process{id};
  if (process.signal(signal) && signal != SIGKILL) process.signal(SIGCONT);
}

bool has_exited(os::ProcessId id) {
  const std::optional<os::Process> process = os::find_process(id);
  return !process || process->is_zombie();
}

}  // namespace

std::vector<Tree::Member> Tree::members() const {
  std::vector<Member> found;
  std::map<pid_t, os::ProcessId> tops;
  for (os::Process& process : os::descendants_of(keeper_)) {
    // The first process may have become hidden, or visible, since it was started.
    if (process.id.pid == first_.pid &&
        (process.is_hidden() || first_.start_ticks == os::kHiddenStart)) {
      process.id = first_;
    }
    const os::ProcessId top = process.parent == keeper_.pid ? process.id : tops[process.parent];
    tops[process.id.pid] = top;
    found.push_back({std::move(process), top});
  }
  return found;
}

bool Tree::is_new(const Member& member) {
  if (!told_.insert(member.process.id).second) return false;
  if (member.top != first_ && !member.process.is_zombie()) ++leftovers_;
  return true;
}

void Tree::note_own_signal(int signal) {
  const auto now = os::monotonic_now();
  auto& [count, latest] = own_signals_[signal];
  count = now - latest < kRepeatTime ? count + 1 : 1;
  latest = now;
}

void Tree::signal_first(int signal) {
  if (auto& [count, latest] = own_signals_[signal];
      count > 0 && os::monotonic_now() - latest < kRepeatTime) {
    --count;
    return;
  }
  os::send_signal(first_, signal);
}

void Tree::signal_all(int signal) const {
  for (const os::Process& process : os::descendants_of(keeper_)) {
    os::send_signal(process.id, signal);
  }
}

void Tree::ask_first_to_stop(int signal) {
  if (told_.insert(first_).second) signal_and_continue(first_, signal);
}

void Tree::ask_to_stop(const std::vector<Member>& asked, int signal, bool at_once) {
  if (!at_once && signal != SIGKILL && asked.size() > 1) {
    std::vector<os::Process> processes;
    processes.reserve(asked.size());
    for (const Member& member : asked) processes.push_back(member.process);
    LateSignals found = find_late_signals(processes, signal);
    std::erase_if(found, [&](const auto& entry) { return told_.contains(entry.first); });
    late_.merge(found);
  }
  for (const Member& member : asked) {
    const os::ProcessId id = member.process.id;
    if (!is_new(member) || late_.contains(id)) continue;
    if (member.process.parent != keeper_.pid) {
      signal_and_continue(id, signal);
    } else if (::kill(id.pid, signal) == 0 && signal != SIGKILL) {
      ::kill(id.pid, SIGCONT);  // The pid of our own child is ours until we reap it.
    }
  }
}

void Tree::ask_all_to_stop(int signal, bool at_once) { ask_to_stop(members(), signal, at_once); }

void Tree::ask_orphans_to_stop(int signal, bool at_once) {
  std::vector<Member> orphans = members();
  std::erase_if(orphans, [&](const Member& member) { return told_.contains(member.top); });
  ask_to_stop(orphans, signal, at_once);
}

bool Tree::send_late_signals(int signal) {
  std::erase_if(late_, [&](const auto& entry) {
    if (!std::ranges::all_of(entry.second, has_exited)) return false;
    signal_and_continue(entry.first, signal);
    return true;
  });
  return !late_.empty();
}

std::vector<os::Process> Tree::kill_all() {
  std::vector<Member> found = members();
  // A process that forks and exits at once is gone before a careful walk gets to it. Our own
  // children need no care: their pids are ours until we reap them.
  for (const pid_t child : os::children_of(keeper_.pid)) ::kill(child, SIGKILL);
  std::vector<os::Process> alive;
  for (Member& member : found) {
    is_new(member);
    os::send_signal(member.process.id, SIGKILL);
    if (!member.process.is_zombie()) alive.push_back(std::move(member.process));
  }
  return alive;
}

void Tree::freeze() const {
  std::set<os::ProcessId> signalled;
  const auto give_up = os::monotonic_now() + 2s;
  for (auto pause = 100us; os::monotonic_now() < give_up; pause *= 2) {
    bool still = true;
    // Parents first, so that a shell does not see its job stop and take that for a Ctrl-Z.
    for (const os::Process& process : os::descendants_of(keeper_)) {
      const bool first_sight = signalled.insert(process.id).second;
      const bool moving = process.state == 'R' || process.state == 'S';
      if ((first_sight || moving) && os::send_signal(process.id, SIGSTOP)) still = false;
    }
    if (still) return;
    std::this_thread::sleep_for(std::min<std::chrono::microseconds>(pause, 20ms));
  }
}

void Tree::thaw() const {
  for (auto all = os::descendants_of(keeper_); !all.empty(); all.pop_back()) {
    os::send_signal(all.back().id, SIGCONT);
  }
}

}  // namespace tether::keeper
