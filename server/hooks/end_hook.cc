#include "server/hooks/end_hook.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "common/os/remove_tree.h"
#include "daemon/runtime/loop/errand.h"
#include "server/hooks/hook_command.h"

namespace tether::server {
namespace {

constexpr std::size_t kHooksAtOnce = 4;

// A folder with this ending is being removed, and its command has run.
constexpr const char* kFinishedSuffix = ".finished";

std::string description_path(const runtime::Layout& layout, core::GroupId id) {
  return layout.hook_folder(id) + "/group";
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
      warn_of_hook("on_end", id, refusal->what());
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
        common::make_folders(layout.hook_folder(id), 0700);
        write_description(layout, description_path(layout, id),
                          description_of(assemble(std::move(*stored))));
        return true;
      },
      [&call = *errand](bool) { call.finish(); });
}

void EndHook::launch(core::GroupId id) {
  ++running_;
  launch_hook(supervisor_, {id, core::Role::hook}, description_path(supervisor_.layout(), id),
              command_);
}

void EndHook::on_report(const core::AttemptReport& report) {
  if (report.key.role == core::Role::hook && follow_hook(supervisor_, "on_end", report)) {
    remove_folder(report.key.group, [this] { --running_; });
  }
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
