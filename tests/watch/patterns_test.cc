#include "daemon/helpers/watch/patterns.h"

#include <gtest/gtest.h>

#include <filesystem>

namespace tether::watch {
namespace {

// The patterns start in a folder whose name is none.
bool matches(const std::vector<std::string>& texts, const std::string& path) {
  const Patterns patterns{"/home/[a]", texts};
  const std::filesystem::path whole = std::filesystem::path{"/home/[a]"} / path;
  Patterns::Progress progress = patterns.at_root();
  for (const auto& name : whole.parent_path().relative_path())
    progress = patterns.enter(progress, name, false);
  return patterns.matches_file(progress, whole.filename());
}

TEST(Patterns, TwoStarsAreAnyNumberOfFolders) {
  for (const char* path : {"src/a.py", "src/b/c/a.py"})
    EXPECT_TRUE(matches({"src/**/*.py"}, path)) << path;
  for (const char* path : {"a.py", "src/a.pyc", "lib/src/a.py", "src/a.py/b"})
    EXPECT_FALSE(matches({"src/**/*.py"}, path)) << path;
  EXPECT_FALSE(matches({"*.py"}, "src/a.py"));
}

TEST(Patterns, AFolderStandsForAllBelowIt) {
  for (const char* pattern : {"src", "src/", "./src/**", ".", "s*/", "/home", "../../home"}) {
    const std::string path = pattern[1] == '.' ? "../../home/src/b/a" : "src/b/a";
    EXPECT_TRUE(matches({pattern}, path)) << pattern;
  }
  EXPECT_TRUE(matches({"app.py"}, "app.py"));
  EXPECT_TRUE(matches({"**/Makefile"}, "a/Makefile"));
  EXPECT_FALSE(matches({"src/*"}, "src/b/a"));
}

TEST(Patterns, WildcardsSkipWhatIsSeldomMeantUnlessItIsNamed) {
  for (const char* path : {".a.py.swp", "a.py~", "#a.py#", ".git/index", "a/node_modules/b.js",
                           "a/__pycache__/b.pyc"}) {
    EXPECT_FALSE(matches({"**"}, path)) << path;
  }
  EXPECT_TRUE(matches({".env"}, ".env"));
  EXPECT_TRUE(matches({".env*"}, ".env.local"));
  EXPECT_TRUE(matches({"node_modules/lib"}, "node_modules/lib/a.js"));
}

TEST(Patterns, AnExclamationMarkLeavesFilesAndFoldersOut) {
  const std::vector<std::string> patterns{"!build", "**", "!**/*.log", "!**/tmp*"};
  for (const char* path : {"build/a", "a.log", "a/b.log", "a/tmp1/b"})
    EXPECT_FALSE(matches(patterns, path)) << path;
  EXPECT_TRUE(matches(patterns, "a/build/b"));
  EXPECT_FALSE(matches({"src", "!src/gen/**"}, "src/gen/a/b"));
}

}  // namespace
}  // namespace tether::watch
