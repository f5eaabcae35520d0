// The address and the TLS files of a daemon on another host.
#pragma once

#include <memory>
#include <string>

#include "tether/client.h"

namespace grpc {
class Channel;
class ChannelArguments;
}  // namespace grpc

namespace tether::detail {

class Remote {
 public:
  // Whether this is HOST:PORT.
  static bool is_address(const std::string& address);

  // Reads the files. Throws if one is missing.
  Remote(std::string address, const TlsOptions& files);

  const std::string& address() const { return address_; }
  // Makes a channel, which connects at its first call.
  std::shared_ptr<grpc::Channel> open(grpc::ChannelArguments& arguments) const;
  // Throws the Error for a first call that could not connect. `reason` is gRPC's message.
  [[noreturn]] void fail(const std::string& reason) const;

 private:
  std::string address_;
  std::string authority_;
  std::string certificate_;
  std::string key_;
};

}  // namespace tether::detail
