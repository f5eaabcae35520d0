#pragma once

#include "daemon/keeper/keeper.pb.h"

namespace tether::keeper {

// If the first process has exited, adds the end of its output and its error file to `report`.
void add_last_words(const Launch& launch, Report& report);

}  // namespace tether::keeper
