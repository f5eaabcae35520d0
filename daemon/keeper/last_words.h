#pragma once

#include <string>

#include "daemon/keeper/keeper.pb.h"

namespace tether::keeper {

// If the first process has failed, copies the end of the log into `report`. The daemon then has the
// evidence together with the exit, and need not wait for a disk before it decides.
void add_last_words(const std::string& record_path, Report& report);

}  // namespace tether::keeper
