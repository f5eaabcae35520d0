#include "common/paths.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "common/variables.h"

namespace tether::common {

namespace fs = std::filesystem;

std::optional<std::string> working_folder() {
  std::error_code error;
  const fs::path real = fs::current_path(error);
  if (error) {
    errno = error.value();
    return std::nullopt;
  }
  const fs::path given = variable("PWD");
  // A path through /proc/self leads elsewhere for another process.
  const bool is_plain = given.is_absolute() && !given.native().starts_with("/proc/") &&
                        std::none_of(given.begin(), given.end(), [](const fs::path& part) {
                          return part == "." || part == "..";
                        });
  return is_plain && fs::equivalent(given, ".", error) ? given : real;
}

std::optional<std::string> absolute_path(const std::string& path) {
  const std::optional<std::string> start = path.starts_with('/') ? "/" : working_folder();
  if (!start) return std::nullopt;
  fs::path whole = *start;
  for (const fs::path& part : fs::path{path}.relative_path()) {
    if (part.empty() || part == ".") continue;
    whole /= part;
    if (part != "..") continue;
    std::error_code error;
    if (fs::path real = fs::canonical(whole, error); !error) whole = std::move(real);
  }
  return whole;
}

}  // namespace tether::common
