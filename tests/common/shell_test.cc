#include "common/shell.h"

#include <gtest/gtest.h>

namespace tether::common {
namespace {

std::string script_for(std::string_view script) { return shell_command(script).at(2); }

TEST(ShellCommand, ThePlainCommandsProgramTakesTheShellsPlace) {
  EXPECT_EQ(shell_command("app"), (std::vector<std::string>{"/bin/sh", "-c", "exec app"}));
  for (const std::string script :
       {"app --port $PORT", "./app 'a; b' \"c | d\"", "app >log 2>&1", "$HOME/bin/app",
        "app -w $(nproc)", "app `id -u`", "app $((PORT + 1))", "app ${A:-a;b}", "app a\\;b",
        "app # it's (only) a comment", "app \\\n  --long\n", "app \"$(cat a | wc -l)\""}) {
    EXPECT_EQ(script_for(script), "exec " + script);
  }
}

TEST(ShellCommand, ExecGoesAfterAssignmentsAndComments) {
  EXPECT_EQ(script_for("PORT=3000 A='b c' app"), "PORT=3000 A='b c' exec app");
  EXPECT_EQ(script_for("A=${B:-b c} app"), "A=${B:-b c} exec app");
  EXPECT_EQ(script_for("A=$(echo b c) app"), "A=$(echo b c) exec app");
  EXPECT_EQ(script_for("A=1 \\\n app"), "A=1 \\\n exec app");
  EXPECT_EQ(script_for("\n# Why.\n  app\n"), "\n# Why.\n  exec app\n");
}

TEST(ShellCommand, AnythingElseIsLeftAsItIs) {
  for (const char* script :
       {"",         "a && b", "a; b",     "a | b",         "a &",       "(a)",
        "a\nb",     "a \nb",  "a # c\nb", "cd /",          "exit 3",    "exec app",
        "echo hi",  "A=1",    "! a",      "$CMD",          "`which a`", "'cd' /",
        ">log app", "a 'b",   "time app", "source env.sh", "a $(b",     "a $(echo ')'); b",
        "# a"}) {
    EXPECT_EQ(script_for(script), script);
  }
}

}  // namespace
}  // namespace tether::common
