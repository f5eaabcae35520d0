#include "daemon/core/context/context.h"

namespace tether::core {

void Context::log(const Group& group, std::string type, std::string message) {
  log(group, std::nullopt, std::move(type), std::move(message));
}

void Context::log(const Group& group, std::optional<TaskIndex> task, std::string type,
                  std::string message) {
  changes_.events.push_back(
      {.time = now_.wall,
       .group = group.id(),
       .task = task ? group.task_name(*task) : "",
       .type = std::move(type),
       .state = std::string{task ? name_of(group.tasks[*task].state) : name_of(group.run.state)},
       .message = std::move(message),
       .account = group.run.account});
}

Unsaved& Context::save(const Group& group) {
  revisit(group);
  return unsaved_groups_[group.id()];
}

}  // namespace tether::core
