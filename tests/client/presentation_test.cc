#include <gtest/gtest.h>

#include <csignal>

#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "client/cli/output/table.h"
#include "common/shell.h"

namespace tether::cli {
namespace {

TEST(Table, AlignsByWidthOnScreen) {
  Table table;
  table.add({"한글", "x"});
  table.add({"abc", "y"});
  EXPECT_EQ(table.render(), "한글  x\nabc   y\n");
}

TEST(Table, ShowsControlCharactersAsText) {
  Table table;
  table.add({"a\n\x1b[2J"});
  EXPECT_EQ(table.render(), "a\\n\\x1b[2J\n");
}

TEST(Table, CutsTheWidestColumnToFit) {
  Table table;
  table.add({"7", "abcdefghijklmnopqrstuvwxyz", "end"});
  EXPECT_EQ(table.render(22), "7  abcdefghijklm…  end\n");
}

TEST(Describe, ACommandLineIsQuotedForAShell) {
  EXPECT_EQ(common::command_line({"sh", "-c", "echo it's", ""}), R"(sh -c 'echo it'\''s' '')");
}

TEST(Json, WhatIsUnknownIsNull) {
  const std::string json =
      group_json({.id = 7, .state = GroupState::running, .tasks = {{.name = "main"}}});
  for (const std::string key : {"name", "exit_code", "ended_at", "cause", "first_failure", "pid",
                                "signal", "cpu_seconds"}) {
    EXPECT_NE(json.find('"' + key + "\":null"), std::string::npos) << key << " in " << json;
  }
}

TEST(Json, SignalsAreNamedAndStrayBytesReplaced) {
  const std::string json = group_json(
      {.cause = Cause{.kind = CauseKind::signal, .signal = SIGSEGV}, .command = {"a\xff"}});
  EXPECT_NE(json.find(R"("signal":"SIGSEGV")"), std::string::npos) << json;
  EXPECT_NE(json.find("[\"a\uFFFD\"]"), std::string::npos) << json;
}

}  // namespace
}  // namespace tether::cli
