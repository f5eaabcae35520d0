// Unix sockets, and descriptors passed over them. Failures return an empty value and set errno.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"

namespace tether::os {

// A non-blocking socket of this SOCK_ type at `path`, in place of any that was there.
common::Fd bind_socket(const std::string& path, int type);

// Sends one message, with a copy of `passed` unless that is negative. Never blocks. `to` is the
// path of a datagram socket, or empty if `socket` is connected.
bool send_message(int socket, std::string_view data, int passed, const std::string& to = "");

struct Message {
  std::string data;  // Empty at the end of a connection.
  std::vector<common::Fd> passed;
};

// Takes one waiting message of at most 8 KiB. Never blocks.
std::optional<Message> receive_message(int socket);

struct Credentials {
  pid_t pid = 0;  // 0 if the peer is outside our pid namespace.
  uid_t uid = 0;
};

// Who is at the other end, according to the kernel.
std::optional<Credentials> peer_of(int socket);

// Whether the kernel tells the user and all the groups of a peer. Linux does since 4.13. gVisor
// does not, and may even give the asker's own pid and user as the peer's.
bool can_identify_peers();

// Whether nothing listens on this TCP port, on any address.
bool is_port_free(int port);

}  // namespace tether::os
