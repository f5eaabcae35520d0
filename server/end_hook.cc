#include "server/end_hook.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "common/os/remove_tree.h"
#include "daemon/runtime/loop/errand.h"
#include "daemon/runtime/loop/log.h"
#include "server/convert/to_proto.h"

namespace tether::server {
namespace {

constexpr std::size_t kHooksAtOnce = 4;
constexpr core::Duration kHookTime = std::chrono::minutes{1};
constexpr core::Duration kHookGrace = std::chrono::seconds{5};

// A folder with this ending is being removed, and its command has run.
constexpr const char* kFinishedSuffix = ".finished";

void warn_of_hook(core::GroupId id, const std::string& problem) {
  runtime::log(runtime::LogLevel::warning,
               fmt::format("on_end, for group {}: {}", number(id), problem));
}

std::string description_path(const runtime::Layout& layout, core::GroupId id) {
  return layout.hook_folder(id) + "/group";
}

// The file appears whole or not at all. Throws std::system_error.
void write_description(const runtime::Layout& layout, const core::Group& group) {
  v1::Group message;
  to_proto(group, message, 0, UINT32_MAX);
  const std::string path = description_path(layout, group.id());
  const std::string draft = path + ".new";
  common::make_folders(layout.hook_folder(group.id()), 0700);
  const common::Fd file{::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
  if (!file || !common::write_all(file.get(), message.SerializeAsString()) ||
      std::rename(draft.c_str(), path.c_str()) != 0) {
    common::throw_errno("cannot write " + layout.folder->unpinned(path));
  }
}

}  // namespace

EndHook::EndHook(runtime::Supervisor& supervisor, std::vector<std::string> command)
    : supervisor_(supervisor), command_(std::move(command)) {
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator{supervisor.layout().hooks_root(), ignored}) {
    const core::GroupId id{std::strtoull(entry.path().filename().c_str(), nullptr, 10)};
    if (entry.path().extension() == kFinishedSuffix) {
      os::remove_tree(entry.path());
    } else {
      unstored_.emplace(id, supervisor.history().spare(id));
    }
  }
  watches_ = {
      supervisor.watch_ends([this](const core::Group* group) { on_group_end(group->id()); }),
      supervisor.watch_commits([this] { advance(); }),
      supervisor.watch_hooks([this](const core::AttemptReport* at) { on_report(*at); })};
}

void EndHook::start(runtime::Lifetime& lifetime) {
  lifetime_ = &lifetime;
  advance();
}

void EndHook::on_group_end(core::GroupId id) {
  if (command_.empty() || supervisor_.layout().folder->is_lost()) return;
  // On the store's thread, the folder is made before the group's end is committed.
  const auto make_folder = [layout = supervisor_.layout(), id](store::Store& /*store*/) {
    // A description may be left from an end that a crash has undone.
    ::unlink(description_path(layout, id).c_str());
    return common::make_folders(layout.hook_folder(id), 0700);
  };
  supervisor_.store().use(*std::make_shared<runtime::Errand>(), make_folder, [](bool) {});
  unstored_.emplace(id, supervisor_.history().spare(id));
  advance();
}

void EndHook::advance() {
  if (lifetime_ == nullptr) return;
  bool awaits_commit = false;
  for (auto next = unstored_.begin(); next != unstored_.end();) {
    const core::GroupId id = (next++)->first;
    // A group leaves the core when its end is stored. Until then, a crash could undo that end.
    if (const core::Group* group = supervisor_.core().find(id)) {
      awaits_commit = awaits_commit || has_ended(group->run.state);
    } else {
      describing_.insert(unstored_.extract(id));
      describe(id);
    }
  }
  while (!ready_.empty() && running_ < kHooksAtOnce) launch(ready_.extract(ready_.begin()).value());
  const bool has_work = awaits_commit || !describing_.empty() || running_ > 0;
  unfinished_ = has_work ? lifetime_->hold_reading() : nullptr;
}

void EndHook::describe(core::GroupId id) {
  const auto errand = std::make_shared<runtime::Errand>([this, id](const auto& refusal) {
    if (refusal) {
      warn_of_hook(id, refusal->what());
      return remove_folder(id, [this, id] { describing_.erase(id); });
    }
    describing_.erase(id);
    ready_.insert(id);
    advance();
  });
  supervisor_.history().read(
      *errand,
      [layout = supervisor_.layout(), id](store::Reader& reader) {
        // An earlier daemon may have described the group, which may since have left the history.
        if (::access(description_path(layout, id).c_str(), F_OK) == 0) return true;
        std::optional<core::StoredGroup> stored = reader.load(id);
        if (!stored) throw core::Target{.id = id}.not_found();
        write_description(layout, assemble(std::move(*stored)));
        return true;
      },
      [&call = *errand](bool) { call.finish(); });
}

void EndHook::launch(core::GroupId id) {
  const core::AttemptKey key{id, core::Role::hook};
  ++running_;
  supervisor_.keepers().prepare(
      {key, command_.empty() ? std::nullopt : std::optional{program_for(id)}});
  supervisor_.keepers().go_ahead(key);
}

core::Program EndHook::program_for(core::GroupId id) const {
  const runtime::Layout& layout = supervisor_.layout();
  core::Program program{.argv = {common::program_folder() + "/tether", "tell-end",
                                 layout.folder->unpinned(description_path(layout, id)), "--"}};
  program.argv.insert(program.argv.end(), command_.begin(), command_.end());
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

void EndHook::on_report(const core::AttemptReport& report) {
  const core::GroupId id = report.key.group;
  if (!report.gone) {
    if (!report.survivors.empty()) return;  // The keeper is killing it already.
    // The keeper enforces the time limit, so that it holds even if this daemon dies.
    const core::Time stop_at = report.exit ? report.exit->at : report.started_at + kHookTime;
    return supervisor_.keepers().stop(
        {.key = report.key, .kill_at = stop_at + kHookGrace, .signal_at = stop_at});
  }
  if (report.spawn_failure) warn_of_hook(id, report.spawn_failure->message);
  if (report.exit && report.exit->code != 0) {
    warn_of_hook(id, core::describe(*report.exit) + (report.last_line.empty() ? "" : ": ") +
                         report.last_line);
  }
  remove_folder(id, [this] { --running_; });
}

void EndHook::remove_folder(core::GroupId id, runtime::Action done) {
  const auto remove = [layout = supervisor_.layout(), id] {
    // It is renamed first. After a crash, a folder without its record would run the command again.
    const std::string folder = layout.hook_folder(id);
    const std::string finished = folder + kFinishedSuffix;
    return os::remove_tree(std::rename(folder.c_str(), finished.c_str()) == 0 ? finished : folder);
  };
  runtime::offload(supervisor_.loop(), supervisor_.file_workers(), remove,
                   [this, done = std::move(done)](const auto& /*error*/) {
                     done();
                     advance();
                   });
}

}  // namespace tether::server
