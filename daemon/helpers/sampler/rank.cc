#include "daemon/helpers/sampler/rank.h"

#include <algorithm>

#include "common/os/clock.h"
#include "common/text.h"
#include "daemon/core/stuck/progress.h"
#include "daemon/helpers/stacks/observe.h"
#include "daemon/helpers/stacks/place.h"

namespace tether::sampler {
namespace {

using core::Doing;
using core::Duration;

// Less is known of a thread's registers while it sleeps, so one call can show two states.
constexpr std::size_t kStatesOfOneCall = 2;
constexpr std::size_t kMostProcessesRead = 16;  // With py-spy, for one summary.
constexpr std::size_t kLongestSummary = 200;

stacks::Task observe_all(const stacks::Part& part) {
  stacks::Task task{.name = part.name};
  for (const os::Process& listed : part.processes) {
    if (task.processes.size() == stacks::kMostProcesses) break;
    if (auto process = stacks::observe(listed)) task.processes.push_back(std::move(*process));
  }
  return task;
}

bool has_run(const core::Effort& effort) { return effort.running > Duration{} || effort.wakes > 0; }

}  // namespace

void Rank::set_processes(stacks::Part part) {
  const stacks::Task task = observe_all(part);
  stacks::Task lasting;
  if (!task.processes.empty()) {
    // What a script starts again and again beside the program, such as `sleep 1`, does not lead.
    for (const stacks::Process* process : stacks::leading_processes(task)) {
      if (std::ranges::count(part_.processes, process->id, &os::Process::id) > 0)
        lasting.processes.push_back(*process);
    }
    const os::ProcessId id = stacks::main_process(lasting.processes.empty() ? task : lasting).id;
    if (id != leader_.id) {
      leader_ = *std::ranges::find(part.processes, id, &os::Process::id);
      look_.reset();
      sampled_at_.reset();
    }
  }
  part_ = std::move(part);
}

void Rank::begin(const Round& round) {
  sampled_at_ = core::Time{os::monotonic_now()};
  const core::Effort effort = effort_of(leader_.id.pid, leader_.id.pid);
  if (has_run(effort - std::exchange(effort_, effort))) {
    look_.reset();
    collective_states_.clear();
  }
  Totals totals{part_, leader_.id.pid, round.channels};
  if (totals_) totals.follow(*totals_);
  totals_ = std::move(totals);
}

std::optional<core::Sample> Rank::sample(const Round& round) {
  const pid_t pid = leader_.id.pid;
  if (!os::find_process(leader_.id)) return std::nullopt;
  if (!sampled_at_) {
    begin(round);
    return core::Sample{.sight = core::Sight{.doing = Doing::running}};
  }
  const core::Effort before = std::exchange(effort_, effort_of(pid, pid));
  const core::Time now{os::monotonic_now()};
  core::Sample sample{.span = now - *std::exchange(sampled_at_, now),
                      .crowding = crowding(),
                      .leader = effort_ - before};
  if (proves_progress(sample)) {
    look_.reset();
    return sample;
  }

  const bool is_as_it_was = look_ && look_->thread == pid && !has_run(sample.leader) &&
                            look_->sight.doing != Doing::helper &&
                            (look_->has_summary || !round.wants_summary);
  std::optional<FrameReader::Native> native;
  Doing native_doing = Doing::other;
  if (!is_as_it_was) {
    native = round.frames.native(leader_.id, look_ ? look_->thread : pid);
    if (!native) {
      look_.reset();
      return std::nullopt;
    }
    effort_ = effort_of(pid, pid);  // To have stopped it for its frames is no work of its own.
    native_doing = doing(round, pid, native->thread);
    // Once its source has shown that it only waits, to be in a library proves nothing.
    const bool spins = look_ && look_->sight.loop == core::Loop::spins;
    sample.sight = {.doing = native_doing, .in_library = !spins && is_in_library(native->thread)};
    if (native_doing != Doing::collective) collective_states_.clear();
    sample.movement.has_left_collective =
        native_doing == Doing::collective && has_left_collective(*native);
    if (proves_progress(sample)) return sample;
  }
  add_movement(round, native ? native->thread.awaited : look_->awaited, sample);
  if (native && proves_progress(sample)) return sample;

  // The longer that nothing has moved, the less often py-spy is asked.
  const bool is_recent = look_ && look_->is_python && look_->native_doing == native_doing &&
                         round.now - look_->at < round.still_for / 4 &&
                         (look_->has_summary || !round.wants_summary);
  if (native && !is_recent) look(round, *native, native_doing);
  sample.sight = look_->sight;
  if (busiest_ && is_busy(busiest_->effort, sample) && !proves_progress(sample))
    add_helper(round, *busiest_, sample);
  return sample;
}

void Rank::add_movement(const Round& round, const std::vector<std::string>& awaited,
                        core::Sample& sample) {
  Totals totals{part_, leader_.id.pid, round.channels};
  sample.movement = totals.since(*totals_, awaited);
  busiest_ = totals.busiest_since(*totals_);
  totals.follow(*totals_);
  totals_ = std::move(totals);
}

void Rank::add_helper(const Round& round, const Totals::Worker& worker, core::Sample& sample) {
  const std::optional<FrameReader::Native> native =
      round.frames.native(worker.process, worker.thread);
  if (!native) return;
  stacks::Process process{.id = worker.process, .threads = {native->thread}};
  if (!is_in_library(native->thread)) round.frames.add_python(process);
  const stacks::Thread& thread = process.threads[0];
  sample.helper = {worker.effort, sight_of(thread, doing(round, worker.process.pid, thread),
                                           native->state, round.frames.sources_of(process.id.pid))};
}

bool Rank::has_left_collective(const FrameReader::Native& native) {
  const std::size_t state = native.state ^ native.traces;
  if (std::ranges::count(collective_states_, state) > 0) return false;
  collective_states_.push_back(state);
  if (collective_states_.size() > kStatesOfOneCall) collective_states_.pop_front();
  return collective_states_.size() > 1;
}

Doing Rank::doing(const Round& round, pid_t pid, const stacks::Thread& thread) const {
  // Who is at the other end takes long to find out, and matters only outside a collective.
  const Doing plain = doing_of(thread, Doing::other);
  return plain == Doing::other ? doing_of(thread, round.channels.awaited_by(part_, pid, thread))
                               : plain;
}

void Rank::look(const Round& round, const FrameReader::Native& native, Doing native_doing) {
  const pid_t pid = leader_.id.pid;
  stacks::Process process = stacks::observe(leader_).value_or(stacks::Process{.threads = {{}}});
  if (native.thread.id == pid) process.threads[0] = native.thread;
  round.frames.add_python(process);
  for (stacks::Thread& other : process.threads) {
    if (other.id == native.thread.id) other.native = native.thread.native;
  }
  const stacks::Thread& thread = stacks::leading_thread(process);
  look_ = {.at = round.now,
           .native_doing = native_doing,
           .sight = sight_of(thread, doing(round, pid, thread), native.state,
                             round.frames.sources_of(pid)),
           .thread = thread.id != 0 ? thread.id : pid,
           .awaited = thread.awaited,
           .has_summary = round.wants_summary,
           .is_python = !thread.python.empty()};
  if (round.wants_summary) look_->sight.summary = summary(round, std::move(process));
}

// It names the line of a worker that the leader waits for, or of a Python program that has started
// the leader, so it needs their frames too.
std::string Rank::summary(const Round& round, stacks::Process leader) const {
  const stacks::Thread& lead = stacks::leading_thread(leader);
  const bool needs_others = stacks::waits_for_worker(lead) || lead.python.empty();
  stacks::Task task = needs_others ? observe_all(part_) : stacks::Task{};
  std::erase_if(task.processes, [&](const auto& other) { return other.id == leader.id; });
  for (std::size_t i = 0; i < std::min(task.processes.size(), kMostProcessesRead); ++i) {
    round.frames.add_python(task.processes[i]);
  }
  task.processes.push_back(std::move(leader));
  return common::shorten(common::printable(stacks::summary_in(task, task.processes.back())),
                         kLongestSummary);
}

}  // namespace tether::sampler
