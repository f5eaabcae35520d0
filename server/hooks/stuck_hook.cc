#include "server/hooks/stuck_hook.h"

#include <system_error>

#include "server/hooks/hook_command.h"

namespace tether::server {

StuckHook::StuckHook(runtime::Supervisor& supervisor, std::vector<std::string> command)
    : supervisor_(supervisor), command_(std::move(command)) {
  watches_ = {supervisor.watch_stuck([this](const core::Group* group) { on_stuck(*group); }),
              supervisor.watch_hooks([this](const core::AttemptReport* report) {
                if (report->key.role == core::Role::stuck_hook)
                  follow_hook(supervisor_, "on_stuck", *report);
              })};
}

void StuckHook::on_stuck(const core::Group& group) {
  if (command_.empty()) return;
  const core::AttemptKey key{group.id(), core::Role::stuck_hook, 0,
                             group.run.sampling->times_stuck};
  const std::string path = supervisor_.layout().record(key) + "-group";
  const auto write = [layout = supervisor_.layout(), path, bytes = description_of(group)] {
    try {
      write_description(layout, path, bytes);
      return std::string{};
    } catch (const std::system_error& error) {
      return std::string{error.what()};
    }
  };
  const auto launch = [this, key, path](const std::string& error) {
    if (!error.empty()) return warn_of_hook("on_stuck", key.group, error);
    launch_hook(supervisor_, key, path, command_);
  };
  runtime::offload(supervisor_.loop(), supervisor_.file_workers(), write, launch);
}

}  // namespace tether::server
