#include "client/cli/commands/control/wait_progress.h"

#include <algorithm>
#include <system_error>
#include <thread>

#include "tether/error.h"

namespace tether::cli {
namespace {

// The pause is so many times as long as a look took, so that many groups do not load the daemon.
constexpr int kPausePerLook = 20;
constexpr Duration kShortestPause = std::chrono::milliseconds{500};
constexpr Duration kLongestPause = std::chrono::seconds{10};

// Empty for a single group that is no batch, of which there is nothing to count.
TaskCounts counts_of_awaited(const Client& client, const Outcomes::Tally& tally) {
  TaskCounts counts{.succeeded = tally.succeeded, .failed = tally.others};
  const auto live = static_cast<unsigned>(tally.live.size());
  counts.total = live + tally.succeeded + tally.others;
  if (counts.total == 1) {
    if (live == 0) return {};
    const GroupStatus group = client.group(tally.live[0]).summary();
    return group.batch ? group.counts : TaskCounts{};
  }
  for (const GroupStatus& group : client.list({.filter = GroupFilter::live})) {
    if (group.state != GroupState::queued && std::ranges::binary_search(tally.live, group.id))
      ++counts.running;
  }
  counts.pending = live - counts.running;
  return counts;
}

void keep_updating(const std::weak_ptr<ProgressLine>& line, const Client& client,
                   Outcomes& outcomes) {
  for (;;) {
    const auto began = Progress::Clock::now();
    try {
      const TaskCounts counts = counts_of_awaited(client, outcomes.tally());
      const std::shared_ptr<ProgressLine> shown = line.lock();
      if (!shown) return;
      if (counts.total > 0) shown->update(counts);
    } catch (const Error&) {
      // The wait itself reports whatever is wrong, and the next look may succeed.
    }
    const Duration pause = kPausePerLook * (Progress::Clock::now() - began);
    std::this_thread::sleep_for(std::clamp(pause, kShortestPause, kLongestPause));
  }
}

}  // namespace

WaitProgress::WaitProgress(bool is_wanted, const Client& client,
                           const std::shared_ptr<Outcomes>& outcomes) {
  if (!is_wanted || !ProgressLine::is_possible()) return;
  try {
    line_ = std::make_shared<ProgressLine>();
    std::thread{[line = std::weak_ptr{line_}, client, outcomes] {
      keep_updating(line, client, *outcomes);
    }}.detach();
  } catch (const std::system_error&) {
    line_.reset();  // Under a low limit on processes, the wait goes on without it.
  }
}

void WaitProgress::hide() const {
  if (line_) line_->hide();
}

void WaitProgress::show() const {
  if (line_) line_->allow(true);
}

}  // namespace tether::cli
