// Running a one-off command in the surroundings of a group.
#include <map>

#include "client/src/connection/connection.h"
#include "client/src/wire/convert.h"
#include "tether/client.h"

namespace tether {
namespace {

using VariableMap = std::map<std::string, std::string>;

VariableMap variables_of(const Surroundings& surroundings) {
  VariableMap variables;
  for (const std::string& entry : surroundings.environment) {
    const std::size_t equals = entry.find('=');
    variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return variables;
}

}  // namespace

Surroundings Target::surroundings() const {
  v1::GetSurroundingsRequest request;
  request.set_target(wire_name());
  const auto answer = connection_->call(&detail::Stub::GetSurroundings, request);
  const v1::Surroundings& wire = answer.surroundings();
  Surroundings found{.environment = {wire.environment().begin(), wire.environment().end()},
                     .cwd = wire.cwd(),
                     .umask = wire.umask(),
                     .cpu_affinity = {wire.cpu_affinity().begin(), wire.cpu_affinity().end()}};
  for (const v1::ResourceLimit& limit : wire.limits()) {
    found.limits.push_back({static_cast<int>(limit.resource()), limit.soft(), limit.hard()});
  }
  if (wire.has_nice()) found.nice = wire.nice();
  return found;
}

Group Client::exec(const Target& target, TaskSpec task, const SubmitOptions& options) const {
  Surroundings surroundings = target.surroundings();
  VariableMap variables = variables_of(surroundings);
  const VariableMap callers = variables_of(
      task.surroundings ? *task.surroundings : connection_->default_surroundings(false));
  for (const auto& [name, value] : callers) {
    // These two describe the terminal that the command is typed at.
    if (!variables.contains(name) || name == "TERM" || name == "COLORTERM") variables[name] = value;
  }
  surroundings.environment.clear();
  for (const auto& [name, value] : variables) {
    surroundings.environment.emplace_back(name).append("=").append(value);
  }
  // As an inherited variable, the new group's own would replace it.
  task.env.emplace("TETHER_TMPDIR", variables["TETHER_TMPDIR"]);
  task.surroundings.reset();
  GroupSpec spec{.tasks = {std::move(task)}};
  spec.surroundings = std::move(surroundings);
  return submit(spec, options);
}

}  // namespace tether
