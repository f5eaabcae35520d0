// The connection between a daemon and a keeper: messages, each after its length.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "common/fd.h"

namespace google::protobuf {
class MessageLite;
}

namespace tether::keeper {

// The version of keeper.proto that this build speaks.
inline constexpr std::uint32_t kProtocolVersion = 1;

// Never blocks: the owner waits for the descriptor, and then calls fill() or flush().
class Channel {
 public:
  // Well above the largest command line and environment that Linux starts a program with.
  static constexpr std::size_t kLargestMessage = 32 << 20;

  Channel() = default;
  explicit Channel(common::Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }
  // False once the other end has gone or has sent nonsense. take() still gives what came before.
  bool is_open() const { return socket_ && !broken_; }
  bool has_unsent() const { return !unsent_.empty(); }

  void send(const google::protobuf::MessageLite& message);
  // Has it go with the next one.
  void queue(const google::protobuf::MessageLite& message);
  void flush();
  void fill();
  // Takes the next whole message that fill() has read. False if there is none.
  bool take(google::protobuf::MessageLite& message);

 private:
  common::Fd socket_;
  bool broken_ = false;
  std::string unsent_;
  std::string received_;
};

}  // namespace tether::keeper
