#pragma once

#include <atomic>
#include <future>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "daemon/helpers/profile/channels.h"
#include "daemon/helpers/profile/python_recorder.h"
#include "daemon/helpers/stacks/unwinder.h"

namespace tether::profile {

// What the samplers of one profile share.
struct Session {
  Clock::time_point start;
  std::atomic<Clock::time_point> end;
  std::atomic<int> preparing = 0;  // The samplers that are still reading their programs' files.
  Clock::duration period{};        // From one tick to the next, on average.
  std::atomic<std::uint32_t> stride = 1;  // With many ranks, only every so-manyth tick is used.
  StackTable table;
  stacks::FrameCache frames;
  Channels channels;

  // Each tick falls at random within its period, so that none keeps step with the program.
  Clock::time_point time_of(std::uint32_t tick) const;
};

// Samples the main thread of one process until it or the session ends.
class Sampler {
 public:
  struct Result {
    Rank rank;  // It may have no samples.
    std::string note;
  };

  Sampler(Session& session, const std::string& rank, os::Process process);

  // `stop` ends it early.
  Result run(const std::stop_token& stop);

 private:
  std::optional<Sample> take_sample();
  std::vector<Frame> native_frames(const stacks::Thread& thread);
  void add_cpu_times(Sample& sample);
  void start_python();
  void add_python_stacks();

  Session& session_;
  os::Process process_;
  Result result_;
  bool has_had_frames_ = false;
  std::optional<stacks::Unwinder> unwinder_;
  Clock::time_point unwinder_made_;
  std::optional<PythonRecorder> python_;
  int python_tries_ = 0;
  Clock::duration ran_{};
  Clock::duration starved_{};
  std::vector<Clock::time_point> times_;  // Of each sample.
};

}  // namespace tether::profile
