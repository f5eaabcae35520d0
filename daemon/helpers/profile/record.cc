#include "daemon/helpers/profile/record.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <set>

#include "common/ranks.h"
#include "daemon/helpers/stacks/place.h"

namespace tether::profile {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kShortestPeriod = 20ms;
constexpr std::int64_t kMostTicks = 3000;
// Up to this many ranks are sampled at every tick. More are sampled less often, down to a limit.
constexpr std::size_t kRanksAtFullRate = 8;
constexpr std::size_t kLongestStride = 8;
constexpr Clock::duration kListingPeriod = 500ms;
constexpr Clock::duration kLongestPreparing = 20s;
constexpr Clock::duration kLongestFinish = 60s;

// The process that does a rank's work: not a shell above it, a `tee` beside it or its helpers.
std::optional<os::Process> working_process(const stacks::Part& part) {
  stacks::Task task;
  for (const os::Process& process : part.processes) {
    if (task.processes.size() == stacks::kMostProcesses) break;
    if (std::optional<stacks::Process> seen = stacks::observe(process))
      task.processes.push_back(std::move(*seen));
  }
  if (task.processes.empty()) return std::nullopt;
  return *std::ranges::find(part.processes, stacks::main_process(task).id, &os::Process::id);
}

// The sampling of one process, on a thread of its own, since one sample can take long.
struct Track {
  std::size_t subject = 0;
  std::string name;
  os::ProcessId process;
  std::string program;  // It changes at an exec.
  std::stop_source stop;
  std::future<Sampler::Result> result;
};

class Recorder {
 public:
  Recorder(const std::vector<stacks::Subject>& subjects, Session& session)
      : subjects_(subjects), session_(session) {}

  // Makes the tracks agree with the processes that there are now. False if there are none.
  bool update() {
    std::vector<stacks::Part> parts;
    std::vector<std::size_t> owners;
    for (std::size_t i = 0; i < subjects_.size(); ++i) {
      for (stacks::Part& part : stacks::parts_of(subjects_[i])) {
        if (part.processes.empty()) continue;
        parts.push_back(std::move(part));
        owners.push_back(i);
      }
    }
    if (parts.size() > kMostRanks) {
      notes_.insert(fmt::format("Only the first {} ranks were sampled.", kMostRanks));
      parts.resize(kMostRanks);
    }
    session_.stride = std::clamp<std::size_t>(
        (parts.size() + kRanksAtFullRate - 1) / kRanksAtFullRate, 1, kLongestStride);
    session_.channels.set_parts(parts);
    std::set<const Track*> current;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (const auto process = process_to_sample(parts[i]))
        current.insert(track_for(owners[i], parts[i].name, *process));
    }
    for (Track& track : tracks_) {
      if (!current.contains(&track)) track.stop.request_stop();
    }
    return !current.empty();
  }

  Recording finish(Clock::time_point began) {
    Recording recording{.duration = std::min(Clock::now(), session_.end.load()) - began};
    for (Track& track : tracks_) track.stop.request_stop();
    const Clock::time_point deadline = Clock::now() + kLongestFinish;
    // By the subject and the rank in it.
    std::map<std::pair<std::size_t, std::optional<std::uint32_t>>, Rank> ranks;
    for (Track& track : tracks_) {
      if (track.result.wait_until(deadline) != std::future_status::ready) {
        notes_.insert(fmt::format("{} is left out: reading it took too long.", track.name));
        continue;
      }
      Sampler::Result result = track.result.get();
      if (result.rank.samples.empty()) continue;
      if (!result.note.empty()) notes_.insert(result.note);
      append(std::move(result.rank),
             ranks[{track.subject, common::split_rank_label(track.name).rank}]);
    }
    for (auto entry = ranks.begin(); entry != ranks.end(); ++entry) {
      // Before a launcher has started its ranks, and after they end, it is itself sampled.
      const auto next = std::next(entry);
      const bool is_launcher =
          !entry->first.second && next != ranks.end() && next->first.first == entry->first.first;
      if (!is_launcher) recording.ranks.push_back(std::move(entry->second));
    }
    recording.notes = {notes_.begin(), notes_.end()};
    return recording;
  }

 private:
  struct Choice {
    os::ProcessId sampled;
    os::ProcessId last_working;
  };

  // A rank may wait for a short command at each step. So the sampling moves to another process only
  // once that has done the work at two listings in a row.
  std::optional<os::Process> process_to_sample(const stacks::Part& part) {
    std::optional<os::Process> working = working_process(part);
    if (!working) return std::nullopt;
    Choice& choice = choices_[part.name];
    const auto sampled = std::ranges::find(part.processes, choice.sampled, &os::Process::id);
    const bool is_steady = std::exchange(choice.last_working, working->id) == working->id;
    if (!is_steady && sampled != part.processes.end() && !sampled->is_zombie()) return *sampled;
    choice.sampled = working->id;
    return working;
  }

  const Track* track_for(std::size_t subject, const std::string& name, const os::Process& process) {
    const std::string program = stacks::link_target(stacks::proc_path(process.id.pid, "exe"));
    for (const Track& track : tracks_) {
      if (track.name == name && track.process == process.id && track.program == program &&
          !track.stop.stop_requested()) {
        return &track;
      }
    }
    std::packaged_task<Sampler::Result(const std::stop_token&)> work{
        [&session = session_, name, process](const std::stop_token& stop) {
          return Sampler{session, name, process}.run(stop);
        }};
    Track& track = tracks_.emplace_back(Track{subject, name, process.id, program});
    track.result = work.get_future();
    ++session_.preparing;
    std::thread{std::move(work), track.stop.get_token()}.detach();
    return &track;
  }

  // A rank's work may pass from one process to another. It goes by the one that had it longest.
  static void append(Rank later, Rank& rank) {
    std::vector<Sample> samples = std::move(rank.samples);
    const bool has_more = later.samples.size() > samples.size();
    for (const Sample& sample : later.samples) {
      if (samples.empty() || sample.tick > samples.back().tick) samples.push_back(sample);
    }
    if (has_more) rank = std::move(later);
    rank.samples = std::move(samples);
  }

  const std::vector<stacks::Subject>& subjects_;
  Session& session_;
  std::list<Track> tracks_;
  std::map<std::string, Choice> choices_;  // By the rank's name.
  std::set<std::string> notes_;
};

// Waits until then. False if the reader of our stdout has gone.
bool is_wanted_until(Clock::time_point time) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(time - Clock::now()).count();
  pollfd output{.fd = STDOUT_FILENO};
  return ::poll(&output, 1, static_cast<int>(std::max<std::int64_t>(left, 0))) <= 0;
}

}  // namespace

Recording record(const std::vector<stacks::Subject>& subjects, Clock::duration duration,
                 Session& session) {
  session.start = Clock::now();
  session.end = session.start + kLongestPreparing + duration;
  session.period = std::max(kShortestPeriod, duration / kMostTicks);
  Recorder recorder{subjects, session};
  recorder.update();
  // On loaded cores, to read PyTorch's libraries can take seconds, which must not use up the time.
  while (session.preparing > 0 && Clock::now() < session.start + kLongestPreparing) {
    if (!is_wanted_until(Clock::now() + kShortestPeriod)) return {};
  }
  const Clock::time_point began = Clock::now();
  const Clock::time_point end = began + duration;
  session.end = end;
  while (Clock::now() < end && recorder.update()) {
    if (!is_wanted_until(std::min(end, Clock::now() + kListingPeriod))) return {};
  }
  return recorder.finish(began);
}

}  // namespace tether::profile
