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

 private:
  struct Callbacks;

  std::vector<Frame> unwind(pid_t thread, const std::optional<Snapshot>& snapshot);
  Frame describe(std::uint64_t address);

  os::ProcessId process_;
  FrameCache& cache_;
  common::Fd memory_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  std::string error_;
  // During one unwinding.
  const Snapshot* snapshot_ = nullptr;
  std::vector<std::uint64_t> addresses_;
};

}  // namespace tether::stacks
