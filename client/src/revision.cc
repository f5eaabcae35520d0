#include "tether/revision.h"

#include <array>

#include "client/src/connection/connection.h"
#include "client/src/connection/surroundings.h"
#include "client/src/wire/convert.h"
#include "tether/client.h"

namespace tether {
namespace {

static_assert(static_cast<int>(ChangeAction::update) == v1::ChangeAction_MAX);

template <typename Response>
Plan plan_from_wire(const Response& response) {
  Plan plan{.id = response.id()};
  for (const v1::Change& change : response.changes()) {
    const int action = v1::ChangeAction_IsValid(change.action()) ? change.action() : 0;
    plan.changes.push_back({change.task(), static_cast<ChangeAction>(action), change.reason()});
  }
  return plan;
}

}  // namespace

std::string_view to_string(ChangeAction action) {
  constexpr std::array kNames{"unknown", "start", "restart", "stop", "scale", "update"};
  return kNames.at(static_cast<std::size_t>(action));
}

Plan Client::apply(const GroupSpec& spec, const ApplyOptions& options) const {
  v1::ApplyRequest request;
  *request.mutable_spec() = detail::to_wire(spec);
  if (!spec.surroundings) {
    *request.mutable_spec()->mutable_surroundings() =
        detail::to_wire(connection_->default_surroundings(detail::uses_inherited_folder(spec)));
  }
  request.set_request_id(detail::random_request_id());
  request.set_dry_run(options.dry_run);
  request.set_keep_others(options.keep_others);
  if (spec.start_at || spec.delay) connection_->require_scheduling();
  const v1::ApplyResponse response = connection_->call(&detail::Stub::Apply, request);
  if (!options.dry_run) connection_->warn_of_differences();
  connection_->warn(response.warning());
  Plan plan = plan_from_wire(response);
  plan.submitted = response.submitted();
  return plan;
}

Plan Target::scale(unsigned replicas) const {
  v1::ScaleRequest request;
  request.set_target(wire_name());
  request.set_replicas(replicas);
  return plan_from_wire(connection_->call(&detail::Stub::Scale, request));
}

ReadyStatus Target::wait_ready(std::stop_token stop) const {
  v1::WaitReadyRequest request;
  request.set_target(wire_name());
  const v1::WaitReadyResponse response = connection_->call(
      &detail::Stub::WaitReady, request, {.blocking = true, .stop = std::move(stop)});
  ReadyStatus status{.ready = response.ready(),
                     .exit_code = response.exit_code(),
                     .group = detail::summary_from_wire(response.group())};
  if (response.has_cause()) status.cause = detail::from_wire(response.cause());
  return status;
}

}  // namespace tether
