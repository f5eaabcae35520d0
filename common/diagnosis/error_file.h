#pragma once

#include <string_view>
#include <vector>

#include "common/diagnosis/errors.h"

namespace tether::diagnosis {

// The chain of exceptions that PyTorch's @record has written, oldest first. Empty if `content` is
// anything else. Their time is in whole seconds, or zero if the file has none.
std::vector<Error> read_error_file(std::string_view content);

}  // namespace tether::diagnosis
