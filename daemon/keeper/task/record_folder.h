// A keeper works inside its record's folder, and opens the record and the log by name. If the home
// is removed and made again, it therefore cannot reach the new files at the same paths.
#pragma once

#include <string>

#include "common/fd.h"
#include "daemon/keeper/formats/keeper.pb.h"

namespace tether::keeper {

// Makes the daemon's home the working folder. False, with errno set, on failure; that is ENOENT if
// the home has been replaced.
bool enter_home(const Launch& launch);

// After enter_home(), makes the record's folder the working folder, and opens the record. Either is
// made if it is missing. Empty, with errno set, on failure.
common::Fd open_record(const Launch& launch);

// The record's name in the working folder. Empty if the attempt runs without a record.
std::string record_name(const Launch& launch);

}  // namespace tether::keeper
