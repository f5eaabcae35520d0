#pragma once

#include "daemon/store/sqlite.h"

namespace tether::store {

// Checks the database, and brings it to this build's schema. One that is damaged, someone else's or
// from a newer tether is refused, and not written to.
// Returns whether it is new.
bool open_schema(Database& database);

}  // namespace tether::store
