// Connecting to a daemon's Unix socket.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/fd.h"

namespace tether::common {

// The path in an address of the form unix:PATH or unix:///PATH. Nothing for any other address.
std::optional<std::string> unix_socket_path(std::string_view address);

// A non-blocking stream socket that is connected to `path`, which may be of any length. It is never
// descriptor 0, 1 or 2. Empty, with errno set, on failure.
Fd connect_unix(std::string path);

}  // namespace tether::common
