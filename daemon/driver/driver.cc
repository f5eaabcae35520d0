#include "daemon/driver/driver.h"

namespace tether::driver {
namespace {

// How long recovery waits when no keeper at all has anything more to say. One may be stopped.
constexpr core::Duration kRecoveryPatience = std::chrono::seconds{2};

}  // namespace

Driver::Driver(Host& host, core::Settings settings)
    : host_(host),
      core_(std::move(settings)),
      journal_(host, core_, [this](auto& batch, auto& error) { on_tried(batch, error); }) {}

core::Answer Driver::step(core::Event event) {
  host_.before_step(event);
  core::Step result = core_.step(std::move(event), host_.now());
  host_.after_step(result.effects);
  for (core::Effect& effect : result.effects) {
    if (auto* wanted = std::get_if<core::Launch>(&effect)) {
      launch(std::move(*wanted));
    } else if (const auto* confirm = std::get_if<core::ConfirmPort>(&effect)) {
      journal_.when_stored([this, stored = core::PortStored{confirm->group, confirm->port}] {
        host_.post([this, stored] { step(stored); });
      });
    } else if (const auto* revised = std::get_if<core::ConfirmRevision>(&effect)) {
      journal_.when_stored([this, stored = core::RevisionStored{revised->group}] {
        host_.post([this, stored] { step(stored); });
      });
    } else {
      host_.perform(effect);
    }
  }
  journal_.commit_soon();
  if (const std::optional<core::Time> due = core_.next_deadline(); due && due != tick_at_) {
    tick_at_ = due;
    host_.start_timer(Host::Timer::tick, *due, [this] {
      tick_at_.reset();
      step(core::Tick{});
    });
  }
  return result.answer;
}

// The comment on core::Launch gives the reasons.
void Driver::launch(core::Launch launch) {
  const core::AttemptKey key = launch.key;
  const bool waits_for_nothing = launch.recovered || key.role == core::Role::stacks ||
                                 (launch.may_run_ahead && !journal_.error());
  const std::string folder = launch.program ? launch.program->shortcut_rmdir : "";
  const bool is_lasting = launch.program && launch.program->is_lasting;
  if (launch.recovered && recovery_) recovery_->unheard.insert(key);
  host_.prepare(std::move(launch));
  const Action go_ahead = [this, key] { host_.go_ahead(key); };
  if (waits_for_nothing) {
    go_ahead();
  } else if (key.role == core::Role::task || is_lasting) {
    journal_.when_stored(go_ahead);
  } else if (folder.empty()) {
    journal_.when_tried(go_ahead);
  } else {
    host_.try_rmdir(key, folder, [this, go_ahead] { journal_.when_tried(go_ahead); });
  }
}

// Groups that have ended leave the core once they are stored. New ones leave if they cannot be.
void Driver::on_tried(core::Changes& batch, const std::optional<core::Refusal>& error) {
  std::vector<core::GroupId> failed;
  for (const auto& [id, rows] : batch.groups) {
    if (error && rows.spec) failed.push_back(id);
    const core::Group* group = !error && has_ended(rows.run.state) ? core_.find(id) : nullptr;
    if (group == nullptr) continue;
    host_.on_archived(*group);
    step(core::Archived{id});
  }
  for (const core::GroupId id : failed) {
    batch.forget(id);
    host_.on_submission_failed(id, *error);
    step(core::SubmissionFailed{id});
  }
  if (!error) host_.on_stored();
}

void Driver::recover(core::Restored restored, Action done) {
  recovery_ = {.done = std::move(done)};
  step(std::move(restored));
  await_reports();
}

void Driver::on_report(core::AttemptReport report) {
  if (!recovery_) return void(step(std::move(report)));
  const core::AttemptKey key = report.key;
  recovery_->reports.insert_or_assign(key, std::move(report));
  if (recovery_->unheard.erase(key) > 0) await_reports();
}

// The core sets no deadline during recovery, so the tick's timer is free.
void Driver::await_reports() {
  const core::Duration wait = recovery_->unheard.empty() ? core::Duration{} : kRecoveryPatience;
  host_.start_timer(Host::Timer::tick, host_.now().time + wait, [this] { finish_recovery(); });
}

void Driver::finish_recovery() {
  Recovery recovery = std::move(*recovery_);
  recovery_.reset();
  core::Recovered recovered;
  for (auto& [key, report] : recovery.reports) recovered.reports.push_back(std::move(report));
  step(std::move(recovered));
  recovery.done();
}

}  // namespace tether::driver
