#include "daemon/runtime/lifetime.h"

#include "daemon/keeper/warden.h"
#include "daemon/runtime/loop/log.h"
#include "daemon/runtime/loop/process_watch.h"

namespace tether::runtime {
namespace {

constexpr auto kLongestDrain = std::chrono::seconds{3};

}  // namespace

Lifetime::Lifetime(Supervisor& supervisor, Options options, Action on_exit)
    : supervisor_(supervisor),
      options_(std::move(options)),
      on_exit_(std::move(on_exit)),
      timer_(supervisor.loop()),
      steps_(supervisor.watch_steps([this] { review(); })) {
  if (options_.owner) {
    owner_ = watch_process(supervisor.loop(), *options_.owner, [this] { stop(false); });
  }
  review();
}

Hold Lifetime::hold_busy() {
  ++busy_;
  review();
  return hold_until([this] {
    --busy_;
    review();
  });
}

Hold Lifetime::hold_reading() {
  ++reading_;
  review();
  return hold_until([this] {
    --reading_;
    review();
  });
}

void Lifetime::stop(bool keep_tasks, Action done) {
  if (phase_ == Phase::over) return done ? done() : void();
  if (done) waiting_.push_back(std::move(done));
  if (keep_tasks) return exit();
  if (phase_ != Phase::serving) return;
  log(LogLevel::info, "stopping all groups");
  phase_ = Phase::interrupting;
  timer_.cancel();
  supervisor_.step(core::ShutDown{});
}

void Lifetime::set_idle_exit(core::Duration idle_exit) {
  if (!is_on_demand() || phase_ != Phase::serving) return;
  options_.idle_exit = idle_exit;
  timer_.cancel();
  review();
}

void Lifetime::review() {
  const bool has_live_groups = supervisor_.core().live_groups() > 0;
  const bool has_members = supervisor_.core().members() > 0;
  switch (phase_) {
    case Phase::serving:
      // A private daemon must come back in any case, to clear its home away.
      tell_warden(has_live_groups || has_members || options_.owner);
      if (has_live_groups || has_members || busy_ > 0 || reading_ > 0 || options_.owner) {
        timer_.cancel();
      } else if (options_.idle_exit && !timer_.due()) {
        timer_.start(*options_.idle_exit, [this] {
          log(LogLevel::info, "idle");
          exit();
        });
      }
      return;
    case Phase::interrupting:
      if (has_live_groups) return;
      phase_ = Phase::draining;
      drain_until_ = now().time + kLongestDrain;
      [[fallthrough]];
    case Phase::draining:
      timer_.start(reading_ == 0 ? now().time : drain_until_, [this] { exit(); });
      return;
    case Phase::over:
      return;
  }
}

void Lifetime::tell_warden(bool needed) {
  if (!options_.warden || std::exchange(needed_, needed) == needed) return;
  common::write_all(options_.warden.get(),
                    std::string{needed ? keeper::kNeeded : keeper::kNotNeeded});
}

void Lifetime::exit() {
  phase_ = Phase::over;
  timer_.cancel();
  tell_warden(false);
  supervisor_.journal().when_tried([this] {
    for (const Action& done : std::exchange(waiting_, {})) done();
    on_exit_();
  });
}

}  // namespace tether::runtime
