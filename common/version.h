#pragma once

namespace tether::common {

// The version of this build, such as "1.2.3".
const char* version();

}  // namespace tether::common
