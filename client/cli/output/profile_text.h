// A profile, for people.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "tether/profile.h"

namespace tether::cli {

// "61 %" for 0.61.
std::string percent(double share);

// "rank.2 holds the others back 61 % of the time: augment (data.py:40)", or that none does.
std::string profile_headline(const Profile& profile);

// The headline, a row for each rank, and the notes.
std::string profile_text(const Profile& profile, std::optional<std::size_t> width);

}  // namespace tether::cli
