// RPCs for whoever joins a task's terminal.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "server/rpc/handlers.h"

namespace tether::server {
namespace {

constexpr std::size_t kMostKeyBytes = 1 << 20;
constexpr std::size_t kMostTerminalsNamed = 6;

// As the caller would write it.
std::string target_text(const core::Group& group, const std::string& task) {
  const std::string& name = group.spec.name;
  return (name.empty() ? std::to_string(number(group.id())) : name) + (task.empty() ? "" : "/") +
         task;
}

// The one task of these that has a terminal and has not ended. Nothing if all that had one have.
std::optional<core::TaskIndex> live_terminal(const core::Group& group, const std::string& name) {
  bool has_terminal = false;
  std::optional<core::TaskIndex> found;
  std::vector<std::string> names;
  for (const core::TaskIndex task : group.select(name)) {
    if (!group.spec_of(task).terminal) continue;
    has_terminal = true;
    if (has_ended(group.tasks[task].state)) continue;
    found = task;
    const bool is_full = names.size() == kMostTerminalsNamed;
    names.push_back(is_full ? "…" : target_text(group, group.task_name(task)));
    if (is_full) break;
  }
  if (!has_terminal) {
    throw core::Refusal{
        core::Refusal::Code::wrong_state,
        fmt::format("{} has no terminal; start it with -t, or with tty = true in its file. "
                    "`tether logs -f {}` follows its output",
                    name.empty() ? label(group) : target_text(group, name),
                    target_text(group, name))};
  }
  if (names.size() > 1) {
    throw core::Refusal{
        core::Refusal::Code::invalid,
        fmt::format("several tasks have a terminal; name one: {}", fmt::join(names, ", "))};
  }
  return found;
}

}  // namespace

void serve(const Daemon& daemon, AttachTerminalCall& call) {
  const core::Target target = core::Target::parse(call.request.target());
  daemon.supervisor.with_group(call, target, [&, target](const core::Group& group) {
    const std::optional<core::TaskIndex> task = live_terminal(group, target.task);
    if (!task) {
      throw core::Refusal{core::Refusal::Code::wrong_state,
                          fmt::format("{} has ended; `tether logs {}` shows what it wrote",
                                      target.task.empty() && !has_ended(group.run.state)
                                          ? "each task that had a terminal"
                                      : target.task.empty() ? label(group)
                                                            : target_text(group, target.task),
                                      target_text(group, target.task))};
    }
    const auto answer = [&, task = *task](const core::Group& now) {
      // What the program draws for the new size must come after `end`.
      if (call.request.has_size()) {
        daemon.supervisor.keepers().resize(
            now.key_of(task), {call.request.size().rows(), call.request.size().columns()});
      }
      call.response.set_id(number(now.id()));
      call.response.set_task(now.task_name(task));
      call.response.mutable_end()->set_task_index(task);
      call.response.mutable_end()->set_attempt(now.attempt(task).number);
      call.response.mutable_end()->set_offset(now.attempt(task).usage.output_bytes);
      call.finish();
    };
    daemon.supervisor.keepers().catch_up(group.id(), task, call.guard([&, id = group.id(), answer] {
      daemon.supervisor.with_group(call, {.id = id}, answer);
    }));
  });
}

void serve(const Daemon& daemon, WriteKeysCall& call) {
  using Outcome = runtime::Keys::Outcome;
  if (call.request.data().size() > kMostKeyBytes) {
    throw core::Refusal{core::Refusal::Code::over_limit, "data: more than 1 MiB in one call"};
  }
  if (call.request.offset() > INT64_MAX) {
    throw core::Refusal{core::Refusal::Code::invalid, "offset: it must be below 2^63"};
  }
  const core::Target target = core::Target::parse(call.request.target());
  daemon.supervisor.with_group(call, target, [&, target](const core::Group& group) {
    auto done = call.guard([&call](Outcome outcome) {
      if (outcome == Outcome::keeper_too_old) {
        throw core::Refusal{core::Refusal::Code::wrong_state,
                            "an older tether started the task, and cannot pass keys to it; "
                            "`tether restart` starts it afresh"};
      }
      call.response.set_dropped(outcome == Outcome::not_running);
      call.finish();
    });
    const std::optional<core::TaskIndex> task = live_terminal(group, target.task);
    if (!task) return done(Outcome::not_running);
    call.keep(daemon.supervisor.keepers().write_keys(
        group.key_of(*task), {call.request.writer(), call.request.offset(),
                              std::move(*call.request.mutable_data()), std::move(done)}));
  });
}

}  // namespace tether::server
