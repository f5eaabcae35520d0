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

TEST(ShellCommand, TheLastProgramOfAListTakesTheShellsPlace) {
  for (const std::string before :
       {"a && ", "a&&", "a; ", "a || ", "a & ", "a\n", "a # c\n", "a &&\n  ", "cd x && A=1 ",
        "a | b && ", "if a; then b; fi; ", "for i in 1 2; do a; done\n"}) {
    EXPECT_EQ(script_for(before + "app -p $PORT"), before + "exec app -p $PORT");
  }
  EXPECT_EQ(script_for("a; b;"), "a; exec b;");
  EXPECT_EQ(script_for(". env.sh && bin/app"), ". env.sh && exec bin/app");
  EXPECT_EQ(shell_command("app &> log", "bash").at(2), "exec app &> log");
}

TEST(ShellCommand, ANameThatMayBeAFunctionIsLookedUpFirst) {
  for (const std::string before : {". env.sh && ", "eval \"$A\"; ", "app() { a; }; "}) {
    EXPECT_EQ(script_for(before + "app"),
              before + "$(case $(command -v app) in (*/*) echo exec; esac) app");
  }
}

TEST(ShellCommand, AnythingElseIsLeftAsItIs) {
  for (const char* script : {"",
                             "a | b",
                             "a |\n b",
                             "a && b | c",
                             "a &",
                             "a && b &",
                             "(a)",
                             "(a; b)",
                             "{ a; b; }",
                             "{ a; b; } >log",
                             "(a; b) >log",
                             "if a; then b; fi",
                             "while a; do b; done <in",
                             "case a in b) c;; esac",
                             "trap a EXIT; b",
                             "if a; then trap b EXIT; fi; c",
                             "cat <<END\na\nEND",
                             "a; ! b",
                             "a; exit",
                             "cd /",
                             "exit 3",
                             "exec app",
                             "echo hi",
                             "A=1",
                             "! a",
                             "$CMD",
                             "`which a`",
                             "'cd' /",
                             ">log app",
                             "a 'b",
                             "time app",
                             "source env.sh",
                             "a $(b",
                             "a $(echo ')'); b",
                             "# a",
                             "a <(b)",
                             "a &&"}) {
    EXPECT_EQ(script_for(script), script);
  }
}

TEST(ShellCommand, BashRunsWhatDashCannot) {
  for (const char* script : {"source venv/bin/activate && app", "cd a; source b",
                             "if [[ -e a ]]; then b; fi", "a &> log", "a <(b)", "a <<< b",
                             "set -eo pipefail; a | b", "source \"$(dirname \"$A\")/b\"; c"}) {
    EXPECT_EQ(shell_command(script, "/bin/bash")[0], "/bin/bash") << script;
    EXPECT_EQ(shell_command(script)[0], "/bin/sh") << script;
  }
  for (const char* script :
       {". a && b", "app source", "app '&>' \"; source\"", "app # ; source a"}) {
    EXPECT_EQ(shell_command(script, "/bin/bash")[0], "/bin/sh") << script;
  }
}

}  // namespace
}  // namespace tether::common
