// What a daemon reads when it starts: its configuration and its store.
#include <gmock/gmock.h>

#include <fstream>

#include "daemon/runtime/config/config.h"
#include "daemon/store/store.h"
#include "tests/common/scratch.h"

namespace tether {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Configuration : public testing::Test {
 protected:
  runtime::Config load(const std::string& text) const {
    std::ofstream{file} << text;
    return runtime::load_config(file);
  }

  test::ScratchFolder folder;
  std::string file = folder.path() + "/tetherd.toml";
};

TEST_F(Configuration, AFileWithABomAndCrlfReadsLikeACleanOne) {
  const runtime::Config config =
      load("\xEF\xBB\xBFidle_exit = 90\r\n\r\n[limits]\r\nlog_size = \"2M\"\r\n");
  EXPECT_EQ(config.idle_exit, 90s);
  EXPECT_EQ(config.log_size, 2U << 20);
  EXPECT_EQ(config.request_size, runtime::Config{}.request_size);
}

TEST_F(Configuration, AnErrorNamesItsLineAndWhatToDo) {
  struct Case {
    std::string text;
    std::string line;
    std::string advice;
  };
  for (const Case& bad :
       std::vector<Case>{{"\nidle_exit = \"soon\"", ":2: ", "must be a duration"},
                         {"[limits]\nlog_size = \"1K\"", ":2: ", "from 64 KiB"},
                         {"[limits]\nlive_groups = 0", ":2: ", "whole number from 1"},
                         {"[limits]\n\nlog_sise = \"1M\"", ":3: ", "limits.log_size"},
                         {"max_age = \"1d\"", ":1: ", "under [history]"},
                         {"limits = 3", ":1: ", "must be a section"},
                         {"\n[limits", ":2: ", "table header"},
                         {"\xFF\xFE", ":1: ", "UTF-8"}}) {
    EXPECT_THAT([&] { load(bad.text); }, ThrowsMessage<runtime::BadConfig>(AllOf(
                                             HasSubstr(file + bad.line), HasSubstr(bad.advice))));
  }
}

// Starts as a copy of the fixture of version 1.
class StoreFile : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::copy(TETHER_FIXTURES "/v1/state.db", file); }
  void alter(const std::string& sql) const {
    store::Database database{file};
    database.allow_checkpoint_on_close(true);
    database.run_script(sql);
  }
  void expect_refused_and_untouched(const std::string& word) const {
    const std::string before = common::read_file(file).value();
    EXPECT_THAT([&] { store::Store{file}.snapshot(); },
                ThrowsMessage<core::Refusal>(AllOf(HasSubstr(file), HasSubstr(word))));
    EXPECT_TRUE(common::read_file(file) == before);
  }

  test::ScratchFolder folder;
  std::string file = folder.path() + "/state.db";
};

TEST_F(StoreFile, Version1KeepsWhatWasAskedForAndWhatIsLive) {
  store::Store store{file};
  const core::StoredGroup hello = store.load(store.find({.name = "hello"}).value()).value();
  EXPECT_EQ(hello.spec.timeout, 1h);
  EXPECT_THAT(hello.spec.surroundings.environment, testing::Contains("PATH=/usr/bin:/bin"));
  EXPECT_THAT(hello.task_specs.at(0).env, ElementsAre("WORD=hello"));
  EXPECT_EQ(store.find_request(hello.spec.request_id), hello.run.id);
  EXPECT_EQ(store.load(core::GroupId{1}).value().task_specs.at(0).grace, 7s);

  const core::Snapshot snapshot = store.snapshot();
  EXPECT_EQ(snapshot.counters.group, 6U);
  ASSERT_EQ(snapshot.live_groups.size(), 1U);
  const core::Group live = core::assemble(snapshot.live_groups[0]);
  EXPECT_EQ(live.spec.max_parallel, 1U);
  EXPECT_EQ(live.run.ports.size(), 1U);
  EXPECT_THAT(live.active, ElementsAre(0));
  EXPECT_THAT(live.schedule.startable, ElementsAre(1));
}

TEST_F(StoreFile, ANewerOneIsRefused) {
  alter("PRAGMA user_version = 9999");
  expect_refused_and_untouched("newer");
}

TEST_F(StoreFile, AnotherProgramsDatabaseIsRefused) {
  alter("PRAGMA user_version = 0");
  expect_refused_and_untouched("not a tether database");
}

TEST_F(StoreFile, ARowThatCannotBeReadIsReported) {
  alter("UPDATE tasks SET task = x'c1' WHERE group_id = 5");
  EXPECT_THAT([&] { store::Store{file}.snapshot(); },
              ThrowsMessage<core::Refusal>(HasSubstr("cannot be decoded")));
}

TEST_F(StoreFile, AGroupWithRowsMissingIsReported) {
  alter("DELETE FROM task_specs WHERE group_id = 5");
  EXPECT_THAT([&] { store::Store{file}.snapshot(); },
              ThrowsMessage<core::Refusal>(HasSubstr("the rows of group 5 disagree")));
}

}  // namespace
}  // namespace tether
