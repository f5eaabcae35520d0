// The bytes between a daemon and a keeper, and an attempt's record.
#include <google/protobuf/stubs/logging.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <vector>

#include "daemon/keeper/formats/channel.h"
#include "daemon/keeper/formats/record.h"
#include "tests/fuzz/fuzz.h"

namespace tether::keeper {
namespace {

using fuzz::require;

template <typename Message>
std::vector<std::string> receive(std::string_view bytes, std::size_t piece) {
  std::array<int, 2> ends{};
  require(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "there is a socket");
  const common::Fd sender{ends[0]};
  Channel channel{common::Fd{ends[1]}};
  std::vector<std::string> messages;
  for (std::size_t at = 0; at < bytes.size() && channel.is_open(); at += piece) {
    common::write_all(sender.get(), bytes.substr(at, piece));
    channel.fill();
    for (Message message; channel.take(message);) messages.push_back(message.SerializeAsString());
  }
  return messages;
}

template <typename Message>
void read_stream(std::string_view bytes) {
  require(receive<Message>(bytes, bytes.size()) == receive<Message>(bytes, bytes.size() / 3 + 1),
          "the messages are the same however the bytes are cut");
}

void read_as_record(std::string_view bytes) {
  const common::Fd file{::memfd_create("record", 0)};
  common::write_all(file.get(), bytes);
  const bool decodes = decode_record(bytes).has_value();
  // Of a damaged one, read_record() makes a hundred tries.
  if (decodes) {
    require(read_record("/proc/self/fd/" + std::to_string(file.get())).has_value(),
            "a sound record is read");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const google::protobuf::LogSilencer silence;
  const std::string_view bytes = fuzz::text(data, size);
  read_stream<Launch>(bytes);
  read_stream<Command>(bytes);
  read_stream<Report>(bytes);
  read_as_record(bytes);
  // Few inputs get past the checksum, so give them a right one too.
  if (Report report; report.ParseFromArray(data, static_cast<int>(size))) {
    const std::string record = encode_record(report);
    const std::optional<Report> again = decode_record(record);
    require(again && encode_record(*again) == record, "a record reads back as it was written");
    read_as_record(record);
  }
  return 0;
}

}  // namespace tether::keeper
