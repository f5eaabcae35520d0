#include "daemon/runtime/home/home_folder.h"

#include <fcntl.h>
#include <fmt/format.h>

namespace tether::runtime {

HomeFolder::HomeFolder(std::string path)
    : path_(std::move(path)), folder_(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  const std::optional<os::FileId> id = folder_ ? os::file_id(folder_.get()) : std::nullopt;
  if (!id) common::throw_errno("cannot open " + path_);
  id_ = *id;
  pinned_path_ = fmt::format("/proc/self/fd/{}", folder_.get());
}

std::string HomeFolder::unpinned(std::string text) const {
  const std::size_t at = text.find(pinned_path_ + "/");
  if (at != std::string::npos) text.replace(at, pinned_path_.size(), path_);
  return text;
}

void HomeFolder::depend_on(const std::string& file) {
  vital_path_ = file;
  // If it is missing already, no file will match.
  vital_file_ = os::file_id(file).value_or(os::FileId{});
}

bool HomeFolder::check_lost() {
  if (!is_in_place() || (vital_file_ && os::is_gone_from(vital_path_, *vital_file_))) lost_ = true;
  return lost_;
}

}  // namespace tether::runtime
