#pragma once

#include <string>

#include "common/fd.h"
#include "common/os/file_id.h"
#include "daemon/keeper/formats/keeper.pb.h"

namespace tether::keeper {

// Where a keeper listens for its task and for later daemons. A keeper that goes through a batch
// keeps one socket and renames it for each item, which costs a third of making a new one.
class KeeperSocket {
 public:
  KeeperSocket() = default;
  KeeperSocket(const KeeperSocket&) = delete;
  KeeperSocket& operator=(const KeeperSocket&) = delete;
  ~KeeperSocket() { close(); }

  // Listens at the launch's socket path from now on. False, with errno set, on failure.
  bool open(const Launch& launch);
  // Makes it again if its file has been removed.
  void restore(const Launch& launch);
  // Also removes its file.
  void close();

  int fd() const { return socket_.get(); }

 private:
  bool bind(const Launch& launch);

  common::Fd socket_;
  std::string path_;
  os::FileId file_;
};

}  // namespace tether::keeper
