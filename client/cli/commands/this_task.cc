#include "client/cli/commands/this_task.h"

#include <cstdlib>

#include "client/cli/output/console.h"
#include "client/cli/output/json.h"

namespace tether::cli {

std::optional<detail::TaskIdentity> own_task(const Invocation& invocation) {
  const char* address = std::getenv("TETHER_ADDRESS");
  if (address == nullptr || invocation.text("address").value_or(address) != address) {
    return std::nullopt;
  }
  return detail::TaskIdentity::current();
}

std::string enclosing_task(const Invocation& invocation) {
  const std::optional<detail::TaskIdentity> task = own_task(invocation);
  return task ? task->target() : "";
}

void confirm_task(const Invocation& invocation) {
  if (!invocation.json()) return;
  const auto task = detail::TaskIdentity::current().value_or(detail::TaskIdentity{});
  print(added_json(std::strtoull(task.group.c_str(), nullptr, 10), task.task));
}

}  // namespace tether::cli
