#include "daemon/helpers/watch/scan.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <stdexcept>

namespace tether::watch {
namespace {

constexpr std::size_t kMostFiles = 200'000;
constexpr std::uint32_t kEvents = IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB |
                                  IN_DELETE_SELF | IN_MOVE_SELF | IN_EXCL_UNLINK;

std::chrono::nanoseconds to_duration(timespec time) {
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

}  // namespace

Scan::Scan(const Patterns& patterns, int inotify) : patterns_(&patterns), inotify_(inotify) {
  std::vector<Folder> open{{"", patterns.at_root()}};
  while (!open.empty()) {
    const Folder folder = std::move(open.back());
    open.pop_back();
    visit(folder, open);
  }
}

void Scan::visit(const Folder& folder, std::vector<Folder>& open) {
  const std::optional<std::set<std::string>> names = patterns_->fixed_names(folder.progress);
  // The watch comes before the look, so that nothing can slip in between.
  if (!names || !only_leads_on(folder, *names)) {
    const int watch = add_watch(folder.path + "/");
    if (watch >= 0) watches_[watch].push_back(folder);
    has_lost_folder_ = has_lost_folder_ || (watch < 0 && errno == ENOENT);
  }
  if (names) {
    for (const std::string& name : *names) visit_entry(folder, name, open);
    return;
  }
  std::error_code error;
  for (std::filesystem::directory_iterator entry{folder.path + "/", error}, end;
       !error && entry != end; entry.increment(error)) {
    visit_entry(folder, entry->path().filename(), open);
  }
}

// Such a folder, like /tmp, needs no watch: those below it tell when they are moved or removed.
bool Scan::only_leads_on(const Folder& folder, const std::set<std::string>& names) const {
  return std::ranges::all_of(names, [&](const std::string& name) {
    struct stat status {};
    return ::lstat((folder.path + "/" + name).c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
           !patterns_->matches_file(folder.progress, name);
  });
}

void Scan::visit_entry(const Folder& folder, const std::string& name, std::vector<Folder>& open) {
  const std::string path = folder.path + "/" + name;
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0) return;
  const bool is_link = S_ISLNK(status.st_mode);
  if (is_link && ::stat(path.c_str(), &status) != 0) return;
  if (S_ISDIR(status.st_mode)) {
    Patterns::Progress progress = patterns_->enter(folder.progress, name, is_link);
    if (!progress.empty()) open.push_back({path, std::move(progress)});
    return;
  }
  if (!S_ISREG(status.st_mode) || !patterns_->matches_file(folder.progress, name)) return;
  if (const int watch = is_link ? add_watch(path) : -1; watch >= 0) watches_.try_emplace(watch);
  files_[path] = {{status.st_ino, status.st_size, status.st_mode, to_duration(status.st_mtim)},
                  to_duration(status.st_ctim)};
  if (files_.size() > kMostFiles) {
    throw std::runtime_error{"more than 200,000 files match; narrow the patterns"};
  }
}

int Scan::add_watch(const std::string& path) {
  const int watch = ::inotify_add_watch(inotify_, path.c_str(), kEvents);
  if (watch < 0 && (errno == ENOSPC || errno == ENOMEM)) {
    throw std::runtime_error{
        "this user watches too many folders; narrow the patterns, or raise the sysctl "
        "fs.inotify.max_user_watches"};
  }
  return watch;
}

bool Scan::is_unsettled(const Scan& before) const {
  return has_lost_folder_ || std::ranges::any_of(watches_, [&](const auto& entry) {
           return !before.watches_.contains(entry.first);
         });
}

void Scan::give_way_to(const Scan& later) const {
  for (const auto& [watch, folders] : watches_) {
    if (!later.watches_.contains(watch)) ::inotify_rm_watch(inotify_, watch);
  }
}

bool Scan::is_outdated_by(const inotify_event& event) const {
  if ((event.mask & IN_Q_OVERFLOW) != 0) return true;
  const auto watched = watches_.find(event.wd);
  if (watched == watches_.end()) return false;
  if (event.len == 0) return true;
  const bool is_folder = (event.mask & IN_ISDIR) != 0;
  return std::ranges::any_of(watched->second, [&](const Folder& folder) {
    // What is no folder may be a link to one.
    return !patterns_->enter(folder.progress, event.name, !is_folder).empty() ||
           (!is_folder && patterns_->matches_file(folder.progress, event.name));
  });
}

std::string Scan::file_written_by(const inotify_event& event) const {
  const auto watched = watches_.find(event.wd);
  if ((event.mask & IN_MODIFY) == 0 || event.len == 0 || watched == watches_.end()) return "";
  for (const Folder& folder : watched->second) {
    if (std::string path = folder.path + "/" + event.name; files_.contains(path)) return path;
  }
  return "";
}

}  // namespace tether::watch
