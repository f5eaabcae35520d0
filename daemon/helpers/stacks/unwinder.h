// Native frames, through libdw.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "common/fd.h"
#include "daemon/helpers/stacks/model.h"
#include "daemon/helpers/stacks/snapshot.h"

struct Dwfl;

namespace tether::stacks {

// The frame at each offset of each file. One search of a large library's symbols takes
// milliseconds, and replicas have the same frames.
struct FrameCache {
  std::mutex mutex;
  std::map<std::pair<std::string, std::uint64_t>, Frame> frames;
};

// For the threads of one process. It uses only what is in the mapped files: separate debugging
// information can be slow to read, and debuginfod is on the network.
class Unwinder {
 public:
  Unwinder(os::ProcessId process, FrameCache& cache);
  Unwinder(const Unwinder&) = delete;
  Unwinder& operator=(const Unwinder&) = delete;

  // Why it can give no frames. Empty if it can.
  const std::string& error() const { return error_; }
  std::vector<Frame> frames(const Thread& thread);

  // These two are about the thread whose frames were last taken.

  // A hash of the registers and the stack of this frame and all that are outside it. For any frame
  // but the innermost, it stays the same for as long as the frame's call has not returned.
  std::size_t state_from(std::size_t frame) const;
  // A hash of the unused stack far beyond this frame, which deeper calls overwrite.
  std::size_t traces_of_earlier_calls(std::size_t frame) const;

 private:
  struct Callbacks;

  struct Step {
    std::uint64_t address = 0;
    std::uint64_t stack_pointer = 0;
    std::string registers;  // Those that are known.
  };
  struct Unwinding {
    Snapshot snapshot;
    std::vector<Step> steps;  // Innermost first.
  };

  std::vector<Frame> unwind(pid_t thread, Snapshot snapshot);
  Frame describe(std::uint64_t address);

  os::ProcessId process_;
  FrameCache& cache_;
  common::Fd memory_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  std::string error_;
  Unwinding last_;
};

}  // namespace tether::stacks
