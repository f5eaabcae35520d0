#include "daemon/keeper/formats/channel.h"

#include <google/protobuf/message_lite.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "daemon/keeper/formats/little_endian.h"

namespace tether::keeper {
namespace {

constexpr std::size_t kLengthSize = sizeof(std::uint32_t);

void consume(std::string& buffer, std::size_t size) {
  buffer.erase(0, size);
  if (buffer.empty()) buffer.shrink_to_fit();  // There may be thousands of idle channels.
}

}  // namespace

void Channel::queue(const google::protobuf::MessageLite& message) {
  if (!is_open()) return;
  append_number(unsent_, static_cast<std::uint32_t>(message.ByteSizeLong()));
  message.AppendToString(&unsent_);
}

void Channel::send(const google::protobuf::MessageLite& message) {
  queue(message);
  flush();
}

void Channel::flush() {
  if (unsent_.empty()) return;
  const ssize_t sent = ::send(fd(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent >= 0) {
    consume(unsent_, static_cast<std::size_t>(sent));
  } else if (errno != EAGAIN && errno != EINTR) {
    // Not yet `broken_`: the other end's last messages are still to be read.
    unsent_.clear();
  }
}

void Channel::fill() {
  std::array<char, 16384> buffer;
  while (is_open()) {
    const ssize_t got = ::recv(fd(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN) return;
    if (got > 0) received_.append(buffer.data(), static_cast<std::size_t>(got));
    broken_ = got == 0 || (got < 0 && errno != EINTR) || received_.size() > 2 * kLargestMessage;
  }
}

bool Channel::take(google::protobuf::MessageLite& message) {
  if (received_.size() < kLengthSize) return false;
  const std::size_t size = read_number<std::uint32_t>(received_, 0);
  if (size <= kLargestMessage && received_.size() < kLengthSize + size) return false;
  if (size > kLargestMessage ||
      !message.ParseFromArray(received_.data() + kLengthSize, static_cast<int>(size))) {
    broken_ = true;
    received_.clear();
    return false;
  }
  consume(received_, kLengthSize + size);
  return true;
}

}  // namespace tether::keeper
