#pragma once

#include <string>

#include "daemon/keeper/keeper.pb.h"

namespace tether::keeper {

// Ends the processes of a task whose keeper was killed, and completes its `record` as lost.
void bury(const std::string& record_path, Report& record);

}  // namespace tether::keeper
