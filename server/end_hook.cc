#include "server/end_hook.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "common/os/remove_tree.h"
#include "daemon/runtime/loop/log.h"
#include "server/convert/to_proto.h"

namespace tether::server {
namespace {

constexpr std::size_t kHooksAtOnce = 4;
constexpr core::Duration kHookTime = std::chrono::minutes{1};
constexpr core::Duration kHookGrace = std::chrono::seconds{5};

void warn_of_hook(core::GroupId id, const std::string& problem) {
  runtime::log(runtime::LogLevel::warning,
               "on_end, for group " + std::to_string(number(id)) + ": " + problem);
}

}  // namespace

EndHook::EndHook(runtime::Supervisor& supervisor, std::vector<std::string> command)
    : supervisor_(supervisor), command_(std::move(command)) {
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator{supervisor.layout().hooks_root(), ignored}) {
    due_.insert(core::GroupId{std::strtoull(entry.path().filename().c_str(), nullptr, 10)});
  }
  watches_ = {supervisor.watch_ends([this](const core::Group* group) { describe(*group); }),
              supervisor.watch_commits([this] { launch_due(); }),
              supervisor.watch_hooks([this](const core::AttemptReport* at) { on_report(*at); })};
}

void EndHook::start(runtime::Lifetime& lifetime) {
  lifetime_ = &lifetime;
  launch_due();
}

void EndHook::describe(const core::Group& group) {
  if (command_.empty()) return;
  v1::Group message;
  to_proto(group, message, 0, UINT32_MAX);
  const std::string folder = supervisor_.layout().hook_folder(group.id());
  common::make_folders(folder, 0700);
  const common::Fd file{
      ::open((folder + "/group").c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
  if (!file || !common::write_all(file.get(), message.SerializeAsString())) {
    warn_of_hook(group.id(), "cannot write in " + folder + ": " + common::error_text(errno));
    os::remove_tree(folder);
    return;
  }
  due_.insert(group.id());
  launch_due();
}

void EndHook::launch_due() {
  if (lifetime_ == nullptr) return;
  bool is_owed = false;
  for (auto due = due_.begin(); due != due_.end() && running_.size() < kHooksAtOnce;) {
    // A group leaves the core when its end is stored. Until then, a crash could undo that end.
    if (const core::Group* group = supervisor_.core().find(*due)) {
      is_owed = is_owed || has_ended(group->run.state);
      ++due;
      continue;
    }
    const core::AttemptKey key{*due, core::Role::hook};
    due = due_.erase(due);
    running_.insert(key.group);
    supervisor_.keepers().prepare(
        {key, command_.empty() ? std::nullopt : std::optional{program_for(key.group)}});
    supervisor_.keepers().go_ahead(key);
  }
  unfinished_ = is_owed || !running_.empty() ? lifetime_->hold_reading() : nullptr;
}

core::Program EndHook::program_for(core::GroupId id) const {
  core::Program program{.argv = {common::program_folder() + "/tether", "tell-end",
                                 supervisor_.layout().hook_folder(id) + "/group", "--"}};
  program.argv.insert(program.argv.end(), command_.begin(), command_.end());
  std::vector<std::string>& environment = program.surroundings.environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("TETHER_") && !text.starts_with("NOTIFY_SOCKET=") &&
        !text.starts_with("WATCHDOG_")) {
      environment.emplace_back(text);
    }
  }
  environment.push_back("TETHER_ADDRESS=" + supervisor_.layout().home.address());
  return program;
}

void EndHook::on_report(const core::AttemptReport& report) {
  const core::GroupId id = report.key.group;
  if (!report.gone) {
    if (!report.survivors.empty()) return;  // It is killing already.
    // The keeper keeps the time, whatever becomes of this daemon.
    const core::Time stop_at = report.exit ? report.exit->at : report.started_at + kHookTime;
    return supervisor_.keepers().stop(
        {.key = report.key, .kill_at = stop_at + kHookGrace, .signal_at = stop_at});
  }
  if (report.spawn_failure) warn_of_hook(id, report.spawn_failure->message);
  if (report.exit && report.exit->code != 0) {
    warn_of_hook(id, core::describe(*report.exit) + (report.last_line.empty() ? "" : ": ") +
                         report.last_line);
  }
  os::remove_tree(supervisor_.layout().hook_folder(id));
  running_.erase(id);
  launch_due();
}

}  // namespace tether::server
