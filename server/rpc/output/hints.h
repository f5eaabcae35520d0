#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/core/model/group.h"
#include "tether/v1/service.pb.h"

namespace tether::server {

// Finds what a person who reads logs may expect, and does not get.
class LogHints {
 public:
  // `request` must outlive it.
  LogHints(const v1::ReadLogsRequest& request, const core::Group& group);

  // Once for each task of the target, as the reading begins.
  void note_task(const core::Group& group, core::TaskIndex index);
  // An attempt of that task has been removed.
  void note_pruned(const std::string& task);

  // What is new since the last call. Nothing unless the request asks for hints.
  std::vector<std::string> take();

 private:
  // Some of the target's tasks.
  struct Tasks {
    std::uint32_t count = 0;
    std::string first;

    void add(const core::Group& group, core::TaskIndex index);
  };

  std::string earlier_attempts() const;

  const v1::ReadLogsRequest& request_;
  std::string label_;  // Of the group.
  Tasks restarted_;
  std::uint32_t attempt_ = 0;  // Of the first of them.
  Tasks unfinished_;
  bool has_told_of_pruning_ = false;
  std::vector<std::string> untold_;
};

}  // namespace tether::server
