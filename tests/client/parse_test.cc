#include "client/cli/args/parse.h"

#include <gtest/gtest.h>

#include <csignal>

#include "client/cli/commands/commands.h"
#include "client/cli/spec/resolve.h"

namespace tether::cli {
namespace {

using namespace std::chrono_literals;
using Words = std::vector<std::string>;

Arguments parse(const Words& words) {
  const Selection selection = select_command(all_commands(), words);
  return parse_arguments(*selection.command, selection.words);
}

std::string complaint(const Words& words) {
  try {
    resolve_group(parse(words));
  } catch (const UsageError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Parse, TheProgramsArgumentsPassUntouched) {
  const Words program{"prog",   "--", "",     "[a,b]", "-n", "--help",
                      "--json", "++", "\xff", "a b",   "{}"};
  for (Words words : {Words{"run", "-q", "--"}, Words{"run", "-q"}, Words{"add", "7", "--"},
                      Words{"add", "7", "--name", "x"}}) {
    words.insert(words.end(), program.begin(), program.end());
    const Arguments arguments = parse(words);
    EXPECT_EQ(arguments.program, program) << testing::PrintToString(words);
    EXPECT_FALSE(arguments.has("json"));
  }
}

TEST(Parse, AProgramMayLookLikeAnOption) {
  EXPECT_EQ(parse({"run", "--", "-q", "--"}).program, (Words{"-q", "--"}));
}

TEST(Parse, OperandsAndValuesPassUntouched) {
  EXPECT_EQ(parse({"rm", "[a,b]", "--json", "7", "--", "-x"}).operands,
            (Words{"[a,b]", "7", "-x"}));
  EXPECT_EQ(parse({"add", "[a,b]", "--", "x"}).operands, Words{"[a,b]"});
  EXPECT_EQ(parse({"run", "--name", "[a,b]", "x"}).text("name"), "[a,b]");
}

TEST(Parse, GlobalOptionsGoBeforeOrAfterTheName) {
  for (const Words& words : {Words{"--json", "--address", "unix:a", "daemon", "status"},
                             Words{"daemon", "--address=unix:a", "status", "--json"},
                             Words{"daemon", "status", "--address", "unix:a", "--json"}}) {
    EXPECT_EQ(select_command(all_commands(), words).command->name, "daemon status");
    EXPECT_EQ(parse(words).text("address"), "unix:a");
    EXPECT_TRUE(parse(words).has("json"));
  }
}

TEST(Parse, OptionsFillTheSpec) {
  const GroupSpec spec =
      resolve_group(
          parse({"submit", "-kn3", "-j", "2", "--timeout=1m", "-e", "A=1", "-e", "B=x=y", "-e",
                 "A=", "--grace", "1", "--grace", "2", "--stop-signal", "int", "--", "true"}))
          .spec;
  EXPECT_TRUE(spec.keep_going);
  EXPECT_EQ(spec.max_parallel, 2U);
  EXPECT_EQ(spec.timeout, 1min);
  const TaskSpec& task = spec.tasks.at(0);
  EXPECT_EQ(task.replicas, 3U);
  EXPECT_EQ(task.env, (std::map<std::string, std::string>{{"A", ""}, {"B", "x=y"}}));
  EXPECT_EQ(task.grace, 2s);
  EXPECT_EQ(task.stop_signal, SIGINT);
}

TEST(Parse, MisuseIsNamed) {
  const std::pair<Words, std::string> cases[] = {
      {{"stauts"}, "did you mean \"status\"?"},
      {{"daemon", "strat"}, "did you mean \"start\"?"},
      {{"run", "--timeuot=1", "x"}, "did you mean \"--timeout\"?"},
      {{"submit", "--raw", "x"}, "no option \"--raw\""},
      {{"run", "-n"}, "--replicas needs a value"},
      {{"run", "-n", "0", "x"}, "\"0\" is not a whole number from 1"},
      {{"run", "--grace", "-1s", "x"}, "\"-1s\" is not a duration"},
      {{"run", "-e", "A", "x"}, "\"A\" is not KEY=VALUE"},
      {{"run", "--stop-signal", "NOPE", "x"}, "\"NOPE\" is not a signal"},
      {{"run", "--name", "", "x"}, "--name cannot be empty"},
      {{"run", "--name=", "x", "y"}, "--name cannot be empty"},
      {{"run", "--"}, "needs a command"},
      {{"signal", "7"}, "needs TARGET SIG"},
      {{"pause", "7", "8"}, "\"8\" is one argument too many"}};
  for (const auto& [words, expected] : cases) {
    EXPECT_NE(complaint(words).find(expected), std::string::npos)
        << expected << " / " << complaint(words);
  }
}

TEST(Commands, EachThatIsListedHasAnExample) {
  for (const Command& command : all_commands()) {
    EXPECT_TRUE(command.hidden || !command.examples.empty()) << command.name;
  }
}

}  // namespace
}  // namespace tether::cli
