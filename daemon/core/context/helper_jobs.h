#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "daemon/core/context/context.h"
#include "daemon/core/model/events.h"

namespace tether::core {

// Runs a helper job under a keeper. The part that owns the job makes one of these whenever it has
// something to do with it. Each change is saved.
class JobRunner {
 public:
  // How a job has ended. The error is empty if it succeeded.
  struct End {
    std::string error;
  };

  // `index` is as in AttemptKey. With no `time_limit`, the job runs until it is cut short.
  JobRunner(Context& context, const Group& group, HelperJob& job, Role role, std::uint64_t index,
            std::optional<Duration> time_limit)
      : context_(context),
        group_(group),
        job_(job),
        role_(role),
        index_(index),
        time_limit_(time_limit) {}

  void start(Program program);

  // For a new daemon, and a job that is running: looks for its keeper. With a program, a job that
  // the last daemon never got to start is started.
  void find(std::optional<Program> program);
  // Notes that the job no longer runs, as after a reboot. It is not started again.
  void forget();

  std::optional<End> on_report(const AttemptReport& report);

  // Sets or moves the time at which the job is due to be cut short.
  void set_deadline(Time at);
  // Kills the job, as when its time is up. A second call gives up on it, and so ends it.
  std::optional<End> cut_short();
  // Kills it, for a group that is about to be forgotten.
  void call_off();

 private:
  AttemptKey key() const { return {group_.id(), role_, index_, job_.attempt}; }
  void kill();
  void save();
  std::string too_slow() const;
  std::string error_in(const AttemptReport& report) const;

  Context& context_;
  const Group& group_;
  HelperJob& job_;
  Role role_;
  std::uint64_t index_;
  std::optional<Duration> time_limit_;
};

}  // namespace tether::core
