#pragma once

#include <string>

#include "daemon/keeper/formats/keeper.pb.h"

namespace tether::keeper {

// Ends the processes of a task whose keeper was killed, and completes its `record` as lost.
void clean_up_orphans(const std::string& record_path, Report& record);

}  // namespace tether::keeper
