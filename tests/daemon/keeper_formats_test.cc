// The messages and files that a daemon shares with its keepers.
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <fstream>

#include "daemon/keeper/formats/channel.h"
#include "daemon/keeper/formats/log_pack.h"
#include "daemon/keeper/formats/log_reader.h"
#include "daemon/keeper/formats/log_writer.h"
#include "daemon/keeper/formats/record.h"
#include "tests/common/scratch.h"

namespace tether::keeper {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

std::string read_on(LogReader& reader) {
  std::string text;
  while (const std::optional<Frame> frame = reader.peek(4096)) {
    text += frame->data;
    reader.skip_to(frame->end());
  }
  return text;
}

class Log : public testing::Test {
 protected:
  void write(const std::string& data, Stream stream = Stream::out) {
    writer.append(stream, 1s, data);
    written += data;
  }
  void write_lines(int count) {
    for (int i = 0; i < count; ++i) write(std::to_string(written.size()) + kPadding);
  }
  std::string tail(std::uint64_t lines, std::optional<Stream> stream = std::nullopt) const {
    return written.substr(reader.find_tail(lines, stream, reader.find_end()).first());
  }

  const std::string kPadding = std::string(1000, '.') + "\n";
  test::ScratchFolder folder;
  std::string record = folder.path() + "/t0-1";
  Report report;
  LogWriter writer{record, kSmallestLogLimit, report,
                   [this] { return (std::ofstream{record} << encode_record(report)).good(); }};
  LogReader reader{record};
  std::string written;
};

TEST_F(Log, RotationKeepsTheNewestOutputWithinTheLimit) {
  write_lines(300);
  std::uintmax_t on_disk = 0;
  for (const auto& file : std::filesystem::directory_iterator{folder.path()}) {
    if (file.path() != record) on_disk += file.file_size();
  }
  EXPECT_EQ(on_disk, report.disk_bytes());
  EXPECT_LE(on_disk, kSmallestLogLimit);

  const std::uint64_t dropped = reader.peek(4096).value().offset;
  EXPECT_GT(written.size() - dropped, kSmallestLogLimit / 2);
  EXPECT_EQ(read_on(reader), written.substr(dropped));
}

TEST_F(Log, TheLargestAppendIsCutIntoFrames) {
  writer.set_limit(1 << 30);
  std::string data;
  while (data.size() < writer.largest_append()) data += std::to_string(data.size()) + "\n";
  for (int i = 0; i < 5; ++i) write(data.substr(i, writer.largest_append() - i));
  EXPECT_EQ(reader.peek(4096).value().data.size(), kLargestFrame);
  EXPECT_EQ(read_on(reader), written);
  EXPECT_EQ(report.next_segment(), 2U);
}

TEST_F(Log, AReaderGoesOnInThePack) {
  write("one\n");
  write("two\n", Stream::err);
  reader.skip_to(reader.peek(1).value().end());
  reader.rest();
  pack_logs(folder.path(), {{0, "t0-1", report.disk_bytes()}});
  EXPECT_FALSE(std::filesystem::exists(record) || std::filesystem::exists(record + ".0"));
  EXPECT_EQ(reader.peek(1).value().stream, Stream::err);
  EXPECT_EQ(read_on(reader), "two\n");
  EXPECT_EQ(tail(1), "two\n");
  for (const char* other : {"/t1-1", "/t0-2", "/p0-1"}) {
    EXPECT_EQ(LogReader{folder.path() + other}.find_end(), 0U) << other;
  }
}

TEST_F(Log, ALogThatCannotBePackedKeepsItsFiles) {
  write("one\n");
  pack_logs(folder.path(), {{0, "t0-1", report.disk_bytes() - 1}});
  std::filesystem::remove(folder.path() + "/items.pack");
  std::filesystem::create_symlink("/dev/full", folder.path() + "/items.pack");
  pack_logs(folder.path(), {{0, "t0-1", report.disk_bytes()}});
  EXPECT_TRUE(std::filesystem::exists(record));
  EXPECT_EQ(read_on(reader), "one\n");
}

TEST_F(Log, AReaderThatKeepsUpMissesNothingAcrossRotations) {
  std::string read;
  for (int round = 0; round < 30; ++round) {
    write_lines(10);
    read += read_on(reader);
    reader.rest();
  }
  EXPECT_GT(report.first_segment(), 0U);
  EXPECT_EQ(read, written);
}

TEST_F(Log, UndeliveredOutputIsNotRotatedAway) {
  writer.keep_from(0);
  write_lines(300);
  EXPECT_EQ(read_on(reader), written);
}

TEST_F(Log, AReaderResumesInTheMiddleOfAFrame) {
  write_lines(40);
  for (const std::uint64_t offset : {1U, 20'000U, 39'999U}) {
    reader.seek(offset);
    EXPECT_EQ(read_on(reader), written.substr(offset));
  }
}

TEST_F(Log, TheTailCountsLinesAcrossFramesSegmentsAndStreams) {
  write("warning\n", Stream::err);
  write_lines(40);
  write("one\ntw");
  write("o\nthree\n");
  EXPECT_EQ(tail(0), "");
  EXPECT_EQ(tail(2), "two\nthree\n");
  EXPECT_EQ(tail(43), written.substr(8));
  EXPECT_EQ(tail(1000), written);
  EXPECT_EQ(tail(1, Stream::err), written);
}

TEST_F(Log, TheTailBeginsAtTheStartOfALineOfEachStream) {
  write("old\nou");
  write("old\n", Stream::err);
  write("t\n");
  const Tail last = reader.find_tail(1, std::nullopt, written.size());
  EXPECT_EQ(last.out, 4U);
  EXPECT_EQ(last.err, written.size());
}

TEST_F(Log, AHalfWrittenFrameIsNotRead) {
  write("whole\n");
  write("half\n");
  const std::string segment = segment_path(record, 0);
  std::filesystem::resize_file(segment, std::filesystem::file_size(segment) - 2);
  EXPECT_EQ(read_on(reader), "whole\n");
  EXPECT_EQ(reader.find_end(), 6U);
}

TEST_F(Log, ADamagedSegmentReadsAsMissingAndTheNextIsRead) {
  write_lines(20);
  std::ofstream{segment_path(record, 0)} << "not a segment of a log";
  const std::uint64_t offset = reader.peek(4096).value().offset;
  EXPECT_GT(offset, 0U);
  EXPECT_EQ(read_on(reader), written.substr(offset));
}

TEST(Record, AChangeToAnyByteIsNoticed) {
  Report report;
  report.mutable_exit()->set_status(3 << 8);
  const std::string sound = encode_record(report);
  ASSERT_EQ(decode_record(sound + "left from a longer one").value().exit().status(), 3 << 8);
  for (std::size_t i = 0; i < sound.size(); ++i) {
    std::string damaged = sound + "padding";
    damaged[i] ^= 1;
    EXPECT_FALSE(decode_record(damaged)) << "byte " << i;
  }
}

class Connection : public testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    sender = Channel{common::Fd{ends[0]}};
    receiver = Channel{common::Fd{ends[1]}};
  }
  void arrive(std::string_view bytes) {
    ASSERT_TRUE(common::write_all(sender.fd(), bytes));
    receiver.fill();
  }
  template <typename Message>
  std::vector<Message> take_all() {
    std::vector<Message> messages;
    for (Message message; receiver.take(message);) messages.push_back(message);
    return messages;
  }

  Channel sender;
  Channel receiver;
};

TEST_F(Connection, AMessageIsTakenOnlyWhenItIsWhole) {
  for (const char byte : std::string{"\2\0\0\0\x40", 5}) {
    arrive({&byte, 1});
    EXPECT_TRUE(take_all<Command>().empty());
  }
  arrive("\7");
  EXPECT_EQ(take_all<Command>().at(0).query(), 7U);
}

TEST_F(Connection, AMessageLargerThanTheSocketGetsThroughWithoutBlocking) {
  Command command;
  command.mutable_input()->set_data(std::string(4 << 20, 'x'));
  sender.send(command);
  for (receiver.fill(); sender.has_unsent(); receiver.fill()) sender.flush();
  EXPECT_TRUE(take_all<Command>().at(0).input().data() == command.input().data());
}

TEST_F(Connection, WhatCameBeforeAHangUpIsStillTaken) {
  sender.send(Command{});
  sender = Channel{};
  receiver.fill();
  EXPECT_FALSE(receiver.is_open());
  EXPECT_EQ(take_all<Command>().size(), 1U);
}

TEST_F(Connection, ALengthPastTheLimitClosesIt) {
  arrive("\xff\xff\xff\x7f");
  EXPECT_TRUE(take_all<Command>().empty());
  EXPECT_FALSE(receiver.is_open());
}

class Version1 : public Connection {
 protected:
  const std::string kFolder = TETHER_FIXTURES "/v1";
};

TEST_F(Version1, WhatADaemonSaidIsUnderstood) {
  arrive(common::read_file(kFolder + "/talk.to-keeper").value());
  Launch launch;
  ASSERT_TRUE(receiver.take(launch));
  EXPECT_EQ(launch.version(), 1U);
  EXPECT_TRUE(launch.may_start());
  EXPECT_THAT(launch.record_path(), testing::EndsWith("/groups/1/t0-1"));
  EXPECT_THAT(launch.argv(), ElementsAre("sh", "-c", testing::EndsWith("sleep 600")));
  EXPECT_THAT(launch.environment(), testing::Contains("TETHER_TASK=main"));
  EXPECT_EQ(std::chrono::nanoseconds{launch.grace()}, 7s);
  EXPECT_EQ(launch.log_limit(), 64U << 10);

  std::vector<Command> commands = take_all<Command>();
  std::erase_if(commands, [](const Command& command) { return command.has_query(); });
  ASSERT_EQ(commands.size(), 4U);
  EXPECT_EQ(commands[0].signal().signal(), SIGUSR1);
  EXPECT_TRUE(commands[1].paused());
  EXPECT_TRUE(commands[2].has_paused() && !commands[2].paused());
  EXPECT_EQ(commands[3].stop().signal(), SIGTERM);
  EXPECT_TRUE(commands[3].stop().with_group());
}

TEST_F(Version1, WhatAKeeperSaidIsUnderstoodAndAgreesWithItsRecord) {
  arrive(common::read_file(kFolder + "/talk.from-keeper").value());
  std::vector<Report> reports = take_all<Report>();
  EXPECT_TRUE(receiver.is_open());
  ASSERT_GE(reports.size(), 2U);
  EXPECT_GT(reports.front().first().pid(), 0);
  EXPECT_FALSE(reports.front().has_exit());

  const Report& last = reports.back();
  EXPECT_TRUE(last.gone() && !last.lost() && last.stopped_with_group());
  EXPECT_EQ(last.exit().status(), SIGTERM);
  EXPECT_LT(last.started_at(), last.stopped_at());
  EXPECT_LT(last.stopped_at(), last.exit().at());
  EXPECT_EQ(last.output_bytes(), 6U);
  EXPECT_EQ(encode_record(read_record(kFolder + "/groups/1/t0-1").value()), encode_record(last));
}

}  // namespace
}  // namespace tether::keeper
