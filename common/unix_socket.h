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

// Whether the peer of a stream socket has closed it, now or within so many milliseconds. Under
// gVisor that shows only at the end of the wait, and once all that the peer sent has been read.
bool peer_hangs_up(int socket, int milliseconds);

}  // namespace tether::common
