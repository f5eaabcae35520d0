#include "daemon/core/nodes/private_etcd.h"

#include "daemon/core/rules/program.h"

namespace tether::core {
namespace {

// If the nodes have not met, those that have come get this long to read why.
constexpr Duration kTimeToReadError = std::chrono::seconds{1};

}  // namespace

JobRunner PrivateEtcd::runner(const Group& group) {
  return {context_, group, group.run.etcd.edit().job, Role::etcd, 0, std::nullopt};
}

void PrivateEtcd::review(const Group& group) {
  const Rendezvous& rendezvous = *group.spec.rendezvous;
  const HelperJob& job = group.run.etcd->job;
  if (!rendezvous.is_private() || context_.is_recovering()) return;
  if (job.attempt == 0 && group.run.started_at && group.is_going() &&
      rendezvous.hosts_etcd.value_or(true)) {
    runner(group).start(etcd_program(context_.settings(), group));
  }
  if (job.attempt != 1 || !group.run.outcome) return;
  if (!job.is_running()) {
    runner(group).start(etcd_removal_program(context_.settings(), group));
    runner(group).set_deadline(context_.time() + context_.settings().limits.cleanup_timeout);
  } else if (job.deadline == Time::max()) {
    runner(group).set_deadline(context_.time() +
                               (group.roster() ? rendezvous.lease : kTimeToReadError));
  }
}

std::optional<EtcdNews> PrivateEtcd::on_report(const Group& group, const AttemptReport& report) {
  const std::optional<JobRunner::End> end = runner(group).on_report(report);
  if (!end || end->error.empty()) return std::nullopt;
  if (report.key.attempt > 1) {
    context_.notice(group, "the files of the private etcd were not removed: " + end->error);
  }
  if (group.run.outcome) return std::nullopt;
  return EtcdNews{group.id(), EtcdNews::Error{"the private etcd has failed: " + end->error, true}};
}

void PrivateEtcd::on_other_nodes_left(const Group& group) {
  const EtcdJob& etcd = *group.run.etcd;
  if (group.run.outcome && etcd.is_serving() && !etcd.job.overdue) runner(group).cut_short();
}

void PrivateEtcd::restore(const Group& group, bool rebooted) {
  const EtcdJob& etcd = *group.run.etcd;
  if (!etcd.job.is_running()) return;
  const Settings& settings = context_.settings();
  if (etcd.is_serving()) {
    rebooted ? runner(group).forget() : runner(group).find(etcd_program(settings, group));
  } else if (rebooted) {
    runner(group).start(etcd_removal_program(settings, group));
  } else {
    runner(group).find(etcd_removal_program(settings, group));
  }
}

}  // namespace tether::core
