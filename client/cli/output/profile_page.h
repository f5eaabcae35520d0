#pragma once

#include <string>

#include "tether/profile.h"

namespace tether::cli {

// One HTML page, with the ranks side by side and a flame graph of each. It has no script, and loads
// nothing. `target` is for its title, and may be empty.
std::string profile_page(const Profile& profile, const std::string& target);

}  // namespace tether::cli
