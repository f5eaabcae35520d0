#pragma once

#include "tether/client.h"

namespace tether::cli {

// For a restart, which reads no file: says so on stderr if one of the group's has changed.
void say_if_files_changed(const Client& client, const Group& group);

}  // namespace tether::cli
