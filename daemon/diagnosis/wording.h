// What the words of an error mean.
#pragma once

#include <string_view>

#include "daemon/core/symptom.h"

namespace tether::diagnosis {

core::Victim victim_wording(std::string_view text);
bool says_out_of_memory(std::string_view text);
// It is what programs say when they get a stop signal.
bool says_interrupted(std::string_view text);
// For a line that has no known form.
bool sounds_like_error(std::string_view line);
bool is_warning(std::string_view line);

}  // namespace tether::diagnosis
