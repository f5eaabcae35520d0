#include "client/cli/spec/job_key.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <stdexcept>

#include "common/fd.h"
#include "common/home.h"
#include "common/text.h"
#include "common/variables.h"

namespace tether::cli {
namespace {

[[noreturn]] void refuse_key_file(const std::string& path, const std::string& problem) {
  throw std::runtime_error(fmt::format("cannot use the job key in {}: {}; or set TETHER_JOB_KEY",
                                       common::printable(path), problem));
}

// All nodes may do this at once, in a home that they share. link(2) lets one of them win, with a
// whole file, on NFS too.
void make_key_file(const std::string& folder, const std::string& path) {
  std::array<unsigned char, 32> secret{};
  std::string draft = path + ".XXXXXX";
  const bool is_ready =
      ::getentropy(secret.data(), secret.size()) == 0 && common::make_folders(folder, 0700);
  const common::Fd file{is_ready ? ::mkostemp(draft.data(), O_CLOEXEC) : -1};
  const bool is_made =
      file && common::write_all(file.get(), fmt::format("{:02x}\n", fmt::join(secret, ""))) &&
      ::fsync(file.get()) == 0 && (::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int error = errno;
  if (file) ::unlink(draft.c_str());
  if (!is_made) {
    refuse_key_file(path, common::error_text(error) + ". Make that folder writable");
  }
}

// A key that was copied by hand may have gained a byte order mark or a line's end.
std::string bare_key(std::string text) {
  constexpr const char* kSpace = " \t\r\n";
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  text.erase(text.find_last_not_of(kSpace) + 1);
  return text.erase(0, text.find_first_not_of(kSpace));
}

}  // namespace

std::string job_key() {
  if (std::string key = bare_key(common::variable("TETHER_JOB_KEY")); !key.empty()) return key;
  const std::string config = common::users_home().config;
  const std::string folder = config.substr(0, config.rfind('/'));
  const std::string path = folder + "/job-key";
  if (::access(path.c_str(), F_OK) != 0) make_key_file(folder, path);
  const std::optional<std::string> text = common::read_file(path);
  struct stat info {};
  if (!text || ::stat(path.c_str(), &info) != 0) {
    refuse_key_file(path, common::error_text(errno) + ". Remove it");
  }
  if ((info.st_mode & 077) != 0) refuse_key_file(path, "others have access. Run chmod 600 on it");
  std::string key = bare_key(*text);
  if (key.empty()) refuse_key_file(path, "it is empty. Remove it");
  return key;
}

}  // namespace tether::cli
