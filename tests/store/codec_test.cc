#include "daemon/store/codec.h"

#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <tuple>

#include "daemon/core/model/changes.h"
#include "tests/store/filler.h"

namespace tether::store {
namespace {

using nlohmann::json;
using namespace std::string_literals;

// The fields that the model marks as "Not stored".
auto unstored(const auto& /*row*/) { return std::tuple{}; }
auto unstored(const core::Task& task) { return task.standing; }
auto unstored(const core::Node& node) { return unstored(node.report.evidence.at(0).task); }
auto unstored(const core::GroupRun& run) {
  return std::tuple{run.attempt.watch->alive_at, run.attempt.work_ended_at,
                    run.placement->queue_is_paused, run.sampling->start_at};
}

std::string packed(const json& value) {
  std::string bytes;
  json::to_msgpack(value, bytes);
  return bytes;
}

template <typename Row>
class Rows : public testing::Test {
 protected:
  static std::string full_row() {
    Leaves leaves;
    return encode(filled<Row>(leaves));
  }
};

using RowTypes = testing::Types<core::GroupSpec, core::TaskSpec, core::GroupRun, core::Task,
                                core::Resource, core::Member, core::QueueSettings, core::Counters,
                                core::Node, core::Verdict, core::AddedItems>;
TYPED_TEST_SUITE(Rows, RowTypes, );

TYPED_TEST(Rows, KeepEveryField) {
  Leaves all;
  const auto usual = filled<TypeParam>(all);
  ASSERT_FALSE(all.places.empty());
  for (std::size_t leaf = 0; leaf < all.places.size(); ++leaf) {
    Leaves leaves{.odd = leaf};
    const auto changed = filled<TypeParam>(leaves);
    const std::string bytes = encode(changed);
    const bool is_stored = bytes != encode(usual);
    const bool is_to_be_stored = unstored(changed) == unstored(usual);
    EXPECT_EQ(is_stored, is_to_be_stored)
        << all.places[leaf]
        << ", needs either a key in daemon/store/keys.h or a place in unstored()";
    const std::optional<TypeParam> read = decode<TypeParam>(bytes);
    EXPECT_TRUE(read && encode(*read) == bytes) << all.places[leaf] << ", is not read back";
  }
}

// released_rows.json has a row of each type with every key that a release has written. A key may be
// added there, but none is changed or removed.
TYPED_TEST(Rows, KeepEveryReleasedKey) {
  const std::string type = boost::core::demangle(typeid(TypeParam).name());
  const json released =
      json::parse(std::ifstream{RELEASED_ROWS}).at(type.substr(type.rfind(':') + 1));
  const std::optional<TypeParam> row = decode<TypeParam>(packed(released));
  ASSERT_TRUE(row);
  const json written = json::from_msgpack(encode(*row)).flatten();
  const json expected = released.flatten();
  for (const auto& [path, value] : expected.items()) {
    EXPECT_EQ(written.value(path, json{}).dump(), value.dump()) << path;
  }
}

TYPED_TEST(Rows, AreRefusedIfCutShortOrFollowedByMore) {
  const std::string bytes = this->full_row();
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(decode<TypeParam>(bytes.substr(0, size))) << "cut to " << size << " bytes";
  }
  EXPECT_FALSE(decode<TypeParam>(bytes + '\0'));
}

TYPED_TEST(Rows, WithADamagedByteAreRefusedOrReadAsSomeValidRow) {
  const std::string whole = this->full_row();
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string bytes = whole;
    bytes[at] = "\x00\xc1\xdb\xdd\xdf\xff"[at % 6];
    if (const std::optional<TypeParam> row = decode<TypeParam>(bytes)) {
      EXPECT_TRUE(decode<TypeParam>(encode(*row))) << "damaged at byte " << at;
    }
  }
}

// A round trip cannot see two keys that have changed places, and these are the ones that the name
// of their field does not give away.
TEST(Codec, ReadsEachRenamedFieldFromItsOwnKey) {
  const auto task = [](const json& row) { return decode<core::Task>(packed(row))->attempt; };
  EXPECT_EQ(task({{"attempt", 7}}).number, 7);
  EXPECT_TRUE(task({{"ready", true}}).readiness.is_ready);
  EXPECT_TRUE(task({{"restart_asked", true}}).restart.asked);
  EXPECT_TRUE(task({{"restart_at", 7}}).restart.at);

  const auto run = [](const json& row) { return *decode<core::GroupRun>(packed(row)); };
  EXPECT_EQ(run({{"attempt", 7}}).attempt.number, 7);
  EXPECT_EQ(run({{"restarts", 7}}).restarts.count, 7);
  EXPECT_TRUE(run({{"is_final", true}}).restarts.ruled_out);
  EXPECT_EQ(run({{"last_restart_request", "r"}}).restarts.last_request, "r");
  EXPECT_TRUE(run({{"haste", {{"grace", 7}}}}).attempt.stop_deadline.grace);
  EXPECT_EQ(run({{"stacks", {{"attempt", 7}}}}).stacks->job.attempt, 7);
  EXPECT_EQ(run({{"node", 7}}).node->id, core::NodeId{7});

  const json report{{"report", {{"has_testified", true}}}};
  EXPECT_TRUE(decode<core::Node>(packed(report))->report.has_all_evidence);
}

TEST(Codec, GivesAMissingFieldItsDefaultAndSkipsAnUnknownKey) {
  const auto queue = decode<core::QueueSettings>(packed({{"paused", true}, {"colour", {1, 2}}}));
  ASSERT_TRUE(queue);
  EXPECT_EQ(queue->slots, 1);
  EXPECT_TRUE(queue->paused);
}

TEST(Codec, RefusesAValueOfTheWrongKindOrSize) {
  for (const char* text :
       {R"([])", R"({"name": 1})", R"({"command": "sh"})", R"({"ready": []})",
        R"({"replicas": -1})", R"({"replicas": 4294967296})", R"({"kind": 256})"}) {
    EXPECT_FALSE(decode<core::TaskSpec>(packed(json::parse(text)))) << text;
  }
}

TEST(Codec, RefusesALengthThatTheBytesCannotFill) {
  // A string, a binary, an extension, an array and a map, each of 2^32 - 1 items.
  for (const char type : {'\xdb', '\xc6', '\xc9', '\xdd', '\xdf'}) {
    const std::string huge = type + "\xff\xff\xff\xff"s;
    EXPECT_FALSE(decode<core::TaskSpec>(huge));
    EXPECT_FALSE(decode<core::TaskSpec>("\x81\xa5items" + huge));
  }
}

TEST(Codec, RefusesNestingThatWouldOverflowTheStack) {
  const auto nested = [](std::size_t depth) {
    return "\x81\xa1x" + std::string(depth, '\x91') + '\0';
  };
  EXPECT_TRUE(decode<core::TaskSpec>(nested(10)));
  EXPECT_FALSE(decode<core::TaskSpec>(nested(1'000'000)));
}

}  // namespace
}  // namespace tether::store
