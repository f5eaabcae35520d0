#include "client/cli/screen/control_key.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace tether::cli {

std::optional<ControlKey> ControlKey::parse(std::string_view text) {
  if (text.empty()) return std::nullopt;
  std::string start{text};
  for (char& c : start) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  const char key = start.back();
  start.pop_back();
  if (start != "CTRL-" && start != "CTRL+" && start != "C-" && start != "^") return std::nullopt;
  if (key < 'A' || key > '_' || std::string_view{"[HIJM"}.find(key) != std::string_view::npos) {
    return std::nullopt;
  }
  return ControlKey{key};
}

std::size_t ControlKey::find_in(std::string_view keys) const {
  // An editor may have asked the terminal to send such keys as xterm or kitty can.
  const int code = std::tolower(character_);
  return std::min({keys.find(static_cast<char>(character_ - '@')),
                   keys.find(fmt::format("\x1b[27;5;{}~", code)),
                   keys.find(fmt::format("\x1b[{};5u", code))});
}

}  // namespace tether::cli
