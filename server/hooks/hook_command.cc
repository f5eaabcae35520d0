#include "server/hooks/hook_command.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

#include "daemon/runtime/loop/log.h"
#include "server/convert/to_proto.h"

namespace tether::server {
namespace {

constexpr core::Duration kHookTime = std::chrono::minutes{1};
constexpr core::Duration kHookGrace = std::chrono::seconds{5};

core::Program hook_program(const runtime::Layout& layout, const std::string& description,
                           const std::vector<std::string>& command) {
  core::Program program{.argv = {common::program_folder() + "/tether", "tell-end",
                                 layout.folder->unpinned(description), "--"}};
  program.argv.insert(program.argv.end(), command.begin(), command.end());
  std::vector<std::string>& environment = program.surroundings.environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("TETHER_") && !text.starts_with("NOTIFY_SOCKET=") &&
        !text.starts_with("WATCHDOG_")) {
      environment.emplace_back(text);
    }
  }
  environment.push_back("TETHER_ADDRESS=" + layout.home.address());
  return program;
}

}  // namespace

std::string description_of(const core::Group& group) {
  v1::Group message;
  to_proto(group, message, {.size = UINT32_MAX});
  return message.SerializeAsString();
}

void write_description(const runtime::Layout& layout, const std::string& path,
                       const std::string& bytes) {
  const std::string draft = path + ".new";
  const common::Fd file{::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
  if (!file || !common::write_all(file.get(), bytes) ||
      std::rename(draft.c_str(), path.c_str()) != 0) {
    common::throw_errno("cannot write " + layout.folder->unpinned(path));
  }
}

void launch_hook(runtime::Supervisor& supervisor, const core::AttemptKey& key,
                 const std::string& description, const std::vector<std::string>& command) {
  core::Launch launch{key};
  if (!command.empty()) launch.program = hook_program(supervisor.layout(), description, command);
  supervisor.keepers().prepare(std::move(launch));
  supervisor.keepers().go_ahead(key);
}

bool follow_hook(runtime::Supervisor& supervisor, std::string_view name,
                 const core::AttemptReport& report) {
  if (!report.gone) {
    if (!report.survivors.empty()) return false;  // The keeper is killing it already.
    // The keeper enforces the time limit, so that it holds even if this daemon dies.
    const core::Time stop_at = report.exit ? report.exit->at : report.started_at + kHookTime;
    supervisor.keepers().stop(
        {.key = report.key, .kill_at = stop_at + kHookGrace, .signal_at = stop_at});
    return false;
  }
  if (report.spawn_failure) warn_of_hook(name, report.key.group, report.spawn_failure->message);
  if (report.exit && report.exit->code != 0) {
    warn_of_hook(
        name, report.key.group,
        core::describe(*report.exit) + (report.last_line.empty() ? "" : ": ") + report.last_line);
  }
  return true;
}

void warn_of_hook(std::string_view name, core::GroupId id, const std::string& problem) {
  runtime::log(runtime::LogLevel::warning,
               fmt::format("{}, for group {}: {}", name, number(id), problem));
}

}  // namespace tether::server
