#include "tests/sim/describe.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <typeinfo>

namespace tether::sim {
namespace {

std::string seconds(core::Duration duration) {
  return std::to_string(std::chrono::duration<double>{duration}.count()) + "s";
}

std::string name_of(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&std::free)> demangled{
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), &std::free};
  const std::string name = demangled.get();
  return name.substr(name.rfind(':') + 1);
}

template <typename T>
std::string details(const T& /*other*/) {
  return "";
}

std::string details(const core::Submit& submit) {
  std::string text = " " + submit.spec.request_id;
  if (submit.spec.keep_going) text += " --keep-going";
  if (submit.spec.max_parallel > 0) text += " -j " + std::to_string(submit.spec.max_parallel);
  if (submit.spec.timeout) text += " --timeout " + seconds(*submit.spec.timeout);
  if (submit.spec.max_restarts > 0) text += " --max-restarts";
  if (submit.spec.max_same_failures > 0) text += " --max-same-failures";
  if (submit.spec.stall) text += " --stall";
  if (submit.owner) text += " attached";
  if (!submit.parent.empty()) text += " inside " + submit.parent;
  for (const core::TaskSpec& task : submit.tasks) {
    text += " [" + task.name + " x" + std::to_string(task.count()) +
            (task.timeout ? " timeout " + seconds(*task.timeout) : "") +
            (task.is_batch() ? " batch" : "") + (task.is_service() ? " service" : "") +
            (task.kind == core::TaskKind::setup ? " setup" : "") +
            (task.max_restarts ? " retries" : "") + (task.again_on.empty() ? "" : " again-on") +
            (task.is_watched() ? " watch" : "") + (task.live ? " live" : "") +
            (task.after.empty() ? "" : " after " + task.after[0]) + "]";
  }
  return text;
}

std::string details(const core::Interrupt& interrupt) {
  return " " + interrupt.task + (interrupt.force ? " --force" : "");
}

std::string details(const core::Apply& apply) {
  return " " + apply.spec.name + details(core::Submit{.tasks = apply.tasks});
}

std::string details(const core::Scale& scale) {
  return " " + scale.task + " " + std::to_string(scale.replicas);
}

std::string details(const core::Restart& restart) { return " " + restart.task; }

std::string details(const core::Launch& launch) {
  return std::string{launch.program ? "" : " find only"} + (launch.recovered ? " recovered" : "");
}

std::string details(const core::Stop& stop) {
  return " kill at " + seconds(stop.kill_at.time_since_epoch());
}

std::string details(const core::AttemptReport& report) {
  std::string text;
  if (report.pid) text += " started";
  if (report.spawn_failure) text += " cannot start";
  if (report.stopped_at) text += " stopped";
  if (report.exit && report.exit->code) text += " code " + std::to_string(*report.exit->code);
  if (report.exit && report.exit->signal) text += " signal " + std::to_string(*report.exit->signal);
  if (report.lost) text += " lost";
  if (report.file_change)
    text += " change at " + seconds(report.file_change->at.time_since_epoch());
  if (report.gone) text += " gone";
  return text;
}

template <typename T>
std::string describe_alternative(const T& what) {
  std::string text = name_of(typeid(T));
  if constexpr (requires { describe(what.key); }) text += " " + describe(what.key);
  if constexpr (requires { describe(what.group); }) text += " " + describe(what.group);
  if constexpr (requires { what.paused; }) text += what.paused ? " on" : " off";
  return text + details(what);
}

}  // namespace

std::string describe(core::GroupId group) { return std::to_string(number(group)); }

std::string describe(const core::AttemptKey& key) {
  const std::string role = key.role == core::Role::task ? "task" : "helper";
  return describe(key.group) + "/" + role + std::to_string(key.index) + "#" +
         std::to_string(key.attempt);
}

std::string describe(const core::AttemptReport& report) {
  return describe(report.key) + details(report);
}

std::string describe(const core::Group& group) {
  std::string text = "group " + describe(group.id()) + " " + std::string{name_of(group.run.state)};
  for (std::size_t i = 0; i < group.tasks.size(); ++i) {
    text += (i == 0 ? " [" : " ") + std::string{name_of(group.tasks[i].state)};
  }
  const std::optional<core::Cause>& cause = group.run.attempt.cause;
  return text + "]" + (cause ? " cause: " + cause->task + " " + cause->message : "");
}

std::string describe_event(const core::Event& event) {
  return std::visit([](const auto& what) { return describe_alternative(what); }, event);
}

std::string describe_effect(const core::Effect& effect) {
  return std::visit([](const auto& what) { return describe_alternative(what); }, effect);
}

}  // namespace tether::sim
