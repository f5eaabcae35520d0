#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/runtime/loop/loop.h"

namespace tether::server {

// Serves one page of text over HTTP, on loopback. A thread of its own deals with the clients.
class MetricsServer {
 public:
  // `render` is called on the loop. Port 0 is any that is free. Throws std::runtime_error.
  MetricsServer(runtime::Loop& loop, std::uint16_t port, std::string path,
                std::function<std::string()> render);
  ~MetricsServer();

  // HOST:PORT.
  std::string address() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tether::server
