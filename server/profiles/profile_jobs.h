#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "daemon/runtime/supervisor.h"

namespace tether::server {

// Runs tether-profile under a keeper, as the owner of a group. A profile changes nothing and is of
// use only to the call that waits for it, so the core and the store know nothing of these jobs.
class ProfileJobs {
 public:
  // It gets the job's stdout, or why the job has failed.
  using OnEnd = std::function<void(std::string output, std::string error)>;

  // Kills the jobs that an earlier daemon has left running.
  explicit ProfileJobs(runtime::Supervisor& supervisor);

  // The job is killed when the result is let go. Throws core::Refusal.
  runtime::Hold start(const core::Group& group, const std::string& task, core::Duration duration,
                      OnEnd on_end);

 private:
  void on_report(const core::AttemptReport& report);
  void kill(const core::AttemptKey& key);

  runtime::Supervisor& supervisor_;
  std::uint64_t last_index_;
  // The jobs that a call waits for.
  std::shared_ptr<std::map<core::AttemptKey, OnEnd>> awaited_;
  runtime::Hold reports_;
};

}  // namespace tether::server
