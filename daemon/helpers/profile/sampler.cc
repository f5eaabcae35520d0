#include "daemon/helpers/profile/sampler.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <random>
#include <sstream>

#include "daemon/helpers/stacks/place.h"
#include "daemon/helpers/stacks/python.h"

namespace tether::profile {
namespace {

constexpr int kMostPythonTries = 4;
// A process may load libraries at any time. Its list of them is read again at most this often.
constexpr std::chrono::seconds kLibraryListTime{1};

// False if it was asked to stop.
bool sleep_until(Clock::time_point time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_until(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace

Clock::time_point Session::time_of(std::uint32_t tick) const {
  std::mt19937 random{tick};
  return start + period * tick + period * (random() % 1000) / 1000;
}

Sampler::Sampler(Session& session, const std::string& rank, os::Process process)
    : session_(session),
      process_(std::move(process)),
      result_{.rank = {.name = rank, .process = process_.id, .program = process_.name}} {}

Sampler::Result Sampler::run(const std::stop_token& stop) {
  start_python();
  take_sample();  // The first one is slow, since it reads the program's files. It is not kept.
  --session_.preparing;
  std::vector<Sample>& samples = result_.rank.samples;
  for (std::uint32_t tick = 0;; ++tick) {
    if (session_.start + session_.period * tick >= session_.end.load()) break;
    if (tick % session_.stride != 0) continue;
    const Clock::time_point due = session_.time_of(tick);
    // A tick that has long passed is left out, and the last sample stands for it.
    if (due + session_.period < Clock::now()) continue;
    if (!sleep_until(due, stop)) break;
    const Clock::time_point time = Clock::now();
    const std::optional<os::Process> alive = os::find_process(process_.id);
    if (!alive || alive->is_zombie()) break;
    std::optional<Sample> sample = take_sample();
    if (!sample) continue;
    sample->tick = tick;
    if (!samples.empty()) samples.back().ticks = tick - samples.back().tick;
    samples.push_back(*sample);
    times_.push_back(time);
    if (python_ && python_->has_failed()) start_python();
  }
  add_python_stacks();
  return std::move(result_);
}

std::optional<Sample> Sampler::take_sample() {
  std::optional<stacks::Thread> seen = stacks::observe_thread(process_.id.pid, process_.id.pid);
  if (!seen) return std::nullopt;
  stacks::Thread& thread = *seen;
  // State t is that of a thread that a taking of stacks has stopped for a moment.
  Sample sample{.state = thread.state == 't' ? 'R' : thread.state,
                .wait = session_.channels.wait_of(result_.rank.name, process_.id.pid, thread)};
  thread.native = native_frames(thread);
  // Without frames, a thread that spins in a collective would pass for one that works.
  if (thread.native.empty() && has_had_frames_) return std::nullopt;
  has_had_frames_ |= !thread.native.empty();
  if (stacks::is_in_collective(thread)) sample.wait = Wait::collective;
  sample.native = session_.table.add(thread.native);
  add_cpu_times(sample);
  return sample;
}

std::vector<Frame> Sampler::native_frames(const stacks::Thread& thread) {
  if (!unwinder_) {
    unwinder_.emplace(process_.id, session_.frames);
    unwinder_made_ = Clock::now();
  }
  std::vector<Frame> frames = unwinder_->frames(thread);
  const bool has_error = !unwinder_->error().empty();
  if (has_error && os::find_process(process_.id))
    result_.note = fmt::format("{} has no frames: {}.", result_.rank.name, unwinder_->error());
  const bool has_unknown_file =
      std::ranges::any_of(frames, [](const Frame& frame) { return frame.file.empty(); });
  if (has_unknown_file && Clock::now() > unwinder_made_ + kLibraryListTime) unwinder_.reset();
  // The outermost frames, which start the process, are the same everywhere.
  while (frames.size() > 1 &&
         (frames.back().function == "_start" || stacks::is_c_library(frames.back()))) {
    frames.pop_back();
  }
  return frames;
}

// A kernel that keeps no such figures has no such file, and the rank then never counts as starved.
void Sampler::add_cpu_times(Sample& sample) {
  std::istringstream fields{
      common::read_file(stacks::proc_path(process_.id.pid, "schedstat")).value_or("")};
  std::int64_t ran = 0;
  std::int64_t starved = 0;
  if (!(fields >> ran >> starved)) return;
  sample.ran = Clock::duration{ran} - std::exchange(ran_, Clock::duration{ran});
  sample.starved = Clock::duration{starved} - std::exchange(starved_, Clock::duration{starved});
}

void Sampler::start_python() {
  const pid_t pid = process_.id.pid;
  if (python_tries_ == kMostPythonTries || !stacks::runs_python(pid)) return;
  ++python_tries_;
  const std::string words = common::read_file(stacks::proc_path(pid, "cmdline"), 4096).value_or("");
  if (const auto py_spy = stacks::find_py_spy(pid, words.substr(0, words.find('\0')))) {
    python_.emplace(*py_spy, pid, session_.period * session_.stride.load());
  } else {
    result_.note =
        "Python frames are missing because py-spy is not installed. Install it in PATH or beside "
        "the interpreter: pip install py-spy.";
  }
}

void Sampler::add_python_stacks() {
  if (!python_) return;
  const PythonRecorder::Result recorded = python_->finish(session_.table);
  python_.reset();
  if (!recorded.error.empty())
    result_.note = fmt::format("{} has no Python frames: {}.", result_.rank.name, recorded.error);
  // py-spy sees a change at its next sample, which is one period later on average.
  const Clock::duration lag = session_.period * session_.stride.load();
  for (std::size_t i = 0; i < times_.size(); ++i)
    result_.rank.samples[i].python = recorded.trace.stack_at(times_[i] + lag - recorded.began);
}

}  // namespace tether::profile
