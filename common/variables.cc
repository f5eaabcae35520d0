#include "common/variables.h"

#include <cstdlib>
#include <sstream>

namespace tether::common {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string> path_folders() {
  std::vector<std::string> folders;
  std::istringstream path{variable("PATH")};
  for (std::string folder; std::getline(path, folder, ':');) {
    if (!folder.empty()) folders.push_back(folder);
  }
  return folders;
}

}  // namespace tether::common
