#include "common/version.h"

namespace tether::common {

const char* version() { return TETHER_VERSION; }

}  // namespace tether::common
