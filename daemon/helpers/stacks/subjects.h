// The arguments that tell tether-stacks and tether-profile which processes to look at. Each subject
// is three words:
//
//   --below NAME PID.START     all the descendants of that process, which is a task's keeper
//   --process NAME PID.START   that process alone
//   --tree NAME PID.START      that process and its descendants, less those of another --tree
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/helpers/stacks/collect.h"

namespace tether::stacks {

// Nothing if the words are not a list of subjects.
std::optional<std::vector<Subject>> read_subjects(std::span<const std::string_view> words);

// Why a process that the user has named by its pid may not be read, and what to do about it. Empty
// if all of them may be.
std::string tracing_refusal(const std::vector<Subject>& subjects);

}  // namespace tether::stacks
