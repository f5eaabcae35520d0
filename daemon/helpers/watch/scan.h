// One look at all files that match, which also has inotify watch the folders that could hold more.
#pragma once

#include <sys/inotify.h>
#include <sys/stat.h>

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "daemon/helpers/watch/patterns.h"

namespace tether::watch {

// What tells one version of a file from another.
struct Version {
  ino_t inode = 0;
  off_t size = 0;
  mode_t mode = 0;
  std::chrono::nanoseconds modified_at{};

  bool operator==(const Version&) const = default;
};

struct File {
  Version version;
  std::chrono::nanoseconds changed_at{};  // Its ctime, which no program can set back.
};

class Scan {
 public:
  // Throws std::runtime_error if there is too much to watch.
  Scan(const Patterns& patterns, int inotify);

  // By path.
  const std::map<std::string, File>& files() const { return files_; }
  // Whether it may have missed something: a folder went away under it, or it is the first to watch
  // one.
  bool is_unsettled(const Scan& before) const;
  // Ends the watches that a later scan has no use for.
  void give_way_to(const Scan& later) const;

  // Whether the event may mean that another scan would find something else.
  bool is_outdated_by(const inotify_event& event) const;
  // The path of the file, if the event tells of a write to one that matches. Else empty.
  std::string file_written_by(const inotify_event& event) const;

 private:
  struct Folder {
    std::string path;  // Empty for "/".
    Patterns::Progress progress;
  };

  void visit(const Folder& folder, std::vector<Folder>& open);
  void visit_entry(const Folder& folder, const std::string& name, std::vector<Folder>& open);
  bool only_leads_on(const Folder& folder, const std::set<std::string>& names) const;
  // Negative if it is gone, or may not be read.
  int add_watch(const std::string& path);

  const Patterns* patterns_;
  int inotify_;
  std::map<std::string, File> files_;
  // By watch descriptor. Several paths can lead to one folder, and a link's target has none.
  std::map<int, std::vector<Folder>> watches_;
  bool has_lost_folder_ = false;
};

}  // namespace tether::watch
