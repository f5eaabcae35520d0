#include "daemon/keeper/task/record_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "common/os/file_id.h"

namespace tether::keeper {

bool enter_home(const Launch& launch) {
  if (!launch.has_home()) return true;  // An older daemon does not name it.
  const Launch::Home& home = launch.home();
  errno = ENOENT;
  return !home.is_lost() && ::chdir(home.folder().c_str()) == 0 &&
         os::file_id(".") == os::FileId{home.device(), home.inode()};
}

common::Fd open_record(const Launch& launch) {
  const std::string& path = launch.record_path();
  std::string folder = path.substr(0, path.rfind('/'));
  if (launch.has_home()) folder.replace(0, launch.home().folder().size(), ".");
  const auto enter = [&] { return ::chdir(folder.c_str()) == 0; };
  if (!enter() && !(errno == ENOENT && common::make_folders(folder, 0700) && enter())) return {};
  return common::Fd{::open(record_name(launch).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
}

std::string record_name(const Launch& launch) {
  return launch.record_path().substr(launch.record_path().rfind('/') + 1);
}

}  // namespace tether::keeper
