// RPCs that reach a task's stdin and terminal.

#include "server/rpc/handlers.h"

namespace tether::server {
namespace {

using core::Refusal;
using core::Target;

constexpr std::size_t kLargestInput = 1 << 20;

core::TaskIndex fed_task(const core::Group& group, const std::string& name) {
  const core::TaskSet tasks = group.select(name);
  for (std::size_t spec = 0; spec < group.task_specs.size(); ++spec) {
    const core::TaskSpec& fed = group.task_specs[spec];
    if (!fed.open_stdin || fed.is_removed()) continue;
    for (const core::TaskIndex task : group.tasks_of(spec)) {
      if (group.replica_of(task) == fed.stdin_replica && tasks.contains(task)) return task;
    }
  }
  throw Refusal{Refusal::Code::wrong_state, "no such task was submitted with open_stdin"};
}

}  // namespace

void serve(const Daemon& daemon, WriteInputCall& call) {
  if (call.request.data().size() > kLargestInput) {
    throw Refusal{Refusal::Code::over_limit, "data: more than 1 MiB in one call"};
  }
  const Target target = Target::parse(call.request.target());
  daemon.supervisor.with_group(call, target, [&, target](const core::Group& found) {
    auto write = [&, task = fed_task(found, target.task), sent = std::make_shared<bool>()](
                     const core::Group& group, std::optional<core::TaskIndex> = {}) {
      if (group.tasks[task].state == core::TaskState::pending || std::exchange(*sent, true)) return;
      // Later, when the launch that this step may have ordered has been prepared.
      daemon.supervisor.loop().post(call.guard([&, key = group.key_of(task)] {
        daemon.supervisor.keepers().write_input(key, call.request.offset(),
                                                std::move(*call.request.mutable_data()),
                                                call.request.close(), call.guard([&](bool closed) {
                                                  call.response.set_closed(closed);
                                                  call.finish();
                                                }));
      }));
    };
    daemon.supervisor.watch(call, found.id(), write);
    write(found);
  });
}

void serve(const Daemon& daemon, ResizeTerminalCall& call) {
  const Target target = Target::parse(call.request.target());
  daemon.supervisor.with_group(call, target, [&, target](const core::Group& group) {
    const core::TaskSet tasks = group.select(target.task);
    for (const core::TaskIndex task : group.active) {
      if (!tasks.contains(task)) continue;
      daemon.supervisor.keepers().resize(
          group.key_of(task), {call.request.size().rows(), call.request.size().columns()});
    }
    call.finish();
  });
}

}  // namespace tether::server
