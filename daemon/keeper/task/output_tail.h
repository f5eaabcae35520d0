#pragma once

#include "daemon/keeper/formats/keeper.pb.h"

namespace tether::keeper {

// If the first process has exited, adds the end of its output and its error file to `report`.
void add_output_tail(const Launch& launch, Report& report);

}  // namespace tether::keeper
