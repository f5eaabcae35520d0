#include "daemon/core/context/helper_jobs.h"

#include "common/units.h"

namespace tether::core {

void JobRunner::start(Program program) {
  job_ = {.attempt = job_.attempt + 1,
          .deadline = time_limit_ ? context_.time() + *time_limit_ : Time::max()};
  context_.emit(Launch{key(), std::move(program)});
  save();
}

void JobRunner::find(std::optional<Program> program) {
  context_.emit(Launch{.key = key(), .program = std::move(program), .recovered = true});
  if (job_.overdue) {
    // The last daemon's order may never have arrived, so the time to obey begins anew.
    job_.deadline = context_.time() + context_.settings().limits.unkillable_after;
    kill();
  }
  save();
}

void JobRunner::forget() {
  job_.deadline.reset();
  save();
}

std::optional<JobRunner::End> JobRunner::on_report(const AttemptReport& report) {
  if (!job_.is_running() || report.key != key()) return std::nullopt;
  if (report.gone) {
    forget();
    return End{error_in(report)};
  }
  // Its first process has exited, so what that left running is killed. A keeper that names
  // survivors is killing already, and would answer each further order with another report.
  if (report.exit && report.survivors.empty()) kill();
  return std::nullopt;
}

void JobRunner::set_deadline(Time at) {
  job_.deadline = at;
  save();
}

std::optional<JobRunner::End> JobRunner::cut_short() {
  if (!job_.is_running()) return std::nullopt;
  if (std::exchange(job_.overdue, true)) {
    forget();
    return End{too_slow() + ", and cannot be killed"};
  }
  job_.deadline = context_.time() + context_.settings().limits.unkillable_after;
  kill();
  save();
  return std::nullopt;
}

void JobRunner::call_off() {
  if (job_.is_running()) kill();
}

void JobRunner::kill() {
  context_.emit(Stop{.key = key(), .signal = kSigKill, .kill_at = context_.time()});
}

void JobRunner::save() {
  Unsaved& unsaved = context_.save(group_);
  TimerKind timer = TimerKind::report;
  if (role_ == Role::stacks) {
    timer = TimerKind::stacks;
  } else if (role_ == Role::sampler) {
    timer = TimerKind::sampler;
  } else if (role_ == Role::cleanup) {
    unsaved.resources.insert(ResourceId{index_});
    timer = TimerKind::cleanup;
  } else if (role_ == Role::probe) {
    unsaved.tasks.insert(static_cast<TaskIndex>(index_));
    timer = TimerKind::probe;
  } else if (role_ == Role::watcher) {
    timer = TimerKind::watcher;
  } else if (role_ == Role::etcd) {
    timer = TimerKind::etcd;
  }
  context_.set_timer({group_.id(), timer, index_},
                     job_.deadline != Time::max() ? job_.deadline : std::nullopt);
}

std::string JobRunner::too_slow() const {
  return time_limit_ ? "it took more than " + common::format_duration(*time_limit_)
                     : "it was stopped";
}

std::string JobRunner::error_in(const AttemptReport& report) const {
  if (report.spawn_failure) return report.spawn_failure->message;
  if (report.exit && report.exit->code == 0) return "";
  if (job_.overdue) return too_slow();
  if (!report.exit) return "its keeper was killed";
  if (report.last_line.empty()) return describe(*report.exit);
  // The last line of tether's own programs says it all. That of a user's command may not.
  const bool is_users = role_ == Role::cleanup &&
                        group_.resources->all.at(ResourceId{index_}).kind == ResourceKind::command;
  return is_users ? describe(*report.exit) + ": " + report.last_line : report.last_line;
}

}  // namespace tether::core
