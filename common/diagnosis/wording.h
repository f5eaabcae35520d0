// Classifies an error message by the phrases in it.
#pragma once

#include <string_view>

#include "common/diagnosis/symptom.h"

namespace tether::diagnosis {

// Whether, and how, the text says that a peer failed first: a closed connection, for example.
Victim victim_wording(std::string_view text);
bool says_out_of_memory(std::string_view text);
// An ECC error, a GPU that is gone, or an Xid that no program can cause.
bool says_hardware_fault(std::string_view text);
// Whether the text is what programs print when they get a stop signal.
bool says_interrupted(std::string_view text);
// Whether a line that is in no known format still reads like an error.
bool sounds_like_error(std::string_view line);
bool is_warning(std::string_view line);

}  // namespace tether::diagnosis
