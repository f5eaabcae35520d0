#include "client/files/env_file.h"

#include <gmock/gmock.h>

#include "client/files/items.h"

namespace tether::files {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

Variables parse(std::string_view text) {
  Environment environment{{"OUTER=out", "BLANK="}};
  std::vector<std::string> warnings;
  environment.read({".env", text}, warnings);
  return environment.given();
}

std::string value(const std::string& written) { return parse("A=" + written).at("A"); }

std::string env_error(std::string_view text) {
  try {
    parse(text);
  } catch (const FileError& refusal) {
    return refusal.what();
  }
  return "accepted";
}

TEST(EnvFile, SpacingExportAndCommentsChangeNothing) {
  EXPECT_EQ(parse("# c\n\n \t\n\texport\tA \t= 1 # c\nB=2\nB=3\nexport=4\na.b-c=5"),
            (Variables{{"A", "1"}, {"B", "3"}, {"export", "4"}, {"a.b-c", "5"}}));
}

TEST(EnvFile, ReadsTheSameHoweverItWasSaved) {
  for (const char* text : {"A=1\nB=\"x\ny\"\n",
                           "\xEF\xBB\xBF"
                           "A=1\r\nB=\"x\r\ny\"\r\n",
                           "A=1\rB=\"x\ry\"\r", "A=1\nB=\"x\ny\""}) {
    EXPECT_EQ(parse(text), (Variables{{"A", "1"}, {"B", "x\ny"}}));
  }
}

TEST(EnvFile, AHashStartsACommentOnlyAfterWhiteSpace) {
  EXPECT_EQ(value("a#b #c"), "a#b");
  EXPECT_EQ(value("#fff"), "#fff");
  EXPECT_EQ(value(" # nothing"), "");
  EXPECT_EQ(value("'a #b' # c"), "a #b");
}

TEST(EnvFile, EachQuoteHasItsOwnEscapes) {
  EXPECT_EQ(value(R"("a\n\t\"\\\${OUTER}\d")"), "a\n\t\"\\${OUTER}\\d");
  EXPECT_EQ(value(R"('a\n\'${OUTER}')"), "a\\n'${OUTER}");
  EXPECT_EQ(value(R"(`a\n'"${OUTER}\`)"), "a\\n'\"${OUTER}\\");
  EXPECT_EQ(value(R"(C:\new "x")"), "C:\\new \"x\"");
  EXPECT_EQ(value("\"a\\\nb\""), "ab");
}

TEST(EnvFile, BracesExpandFromEarlierLinesAndThenFromOutside) {
  EXPECT_EQ(parse("A=${OUTER}\nOUTER=in\nB=\"${OUTER}/${A}\"").at("B"), "in/out");
  EXPECT_EQ(value("<${UNSET}>"), "<>");
  EXPECT_EQ(value("${BLANK:-${UNSET:-a b}}}"), "a b}");
  EXPECT_EQ(value("${OUTER:-other}"), "out");
}

TEST(EnvFile, ABareNameStaysAndIsWarnedOfIfItIsSet) {
  Environment environment{{"OUTER=out"}};
  std::vector<std::string> warnings;
  environment.read({".env", "A=pa$word\nB=$OUTER/x\nC='$OUTER'\n"}, warnings);
  EXPECT_EQ(environment.given(), (Variables{{"A", "pa$word"}, {"B", "$OUTER/x"}, {"C", "$OUTER"}}));
  EXPECT_THAT(warnings, ElementsAre(StartsWith(".env:2: B: $OUTER stays as it is")));
}

TEST(EnvFile, AnErrorNamesItsLine) {
  for (const std::string& bad :
       {"B"s, "export B"s, "B: 1"s, "=1"s, "B C=1"s, "B='x\n\n"s, "B=\"x\"y"s, "B=\"x\"#y"s,
        "B=${C"s, "B=${C:?}"s, "B=${}"s, "B=\0"s}) {
    EXPECT_THAT(env_error("A='1\n2'\n" + bad), StartsWith(".env:3: ")) << bad;
  }
  EXPECT_THAT(env_error("\xFF\xFE"
                        "A\0=\0"s),
              HasSubstr("UTF-16"));
}

TEST(EnvFile, AnErrorShowsNoValue) {
  EXPECT_THAT(env_error("MY KEY=hunter2"), testing::Not(HasSubstr("hunter2")));
}

TEST(EnvFile, ExpansionIsBounded) {
  std::string doubling = "A=x\n";
  std::string wide = "A=" + std::string(100'000, 'x') + "\n";
  std::string nested = "A=";
  for (int i = 0; i < 64; ++i) {
    doubling += "A=${A}${A}\n";
    wide += "B=${A}\n";
    nested += "${B:-";
  }
  EXPECT_THAT(env_error(doubling), HasSubstr("at most 131,071 bytes"));
  EXPECT_THAT(env_error(wide), HasSubstr("more than 4 MiB"));
  EXPECT_THAT(env_error(nested), HasSubstr("at most 16 deep"));
}

TEST(Items, LinesLoseOnlyTheMarkAndTheirFinalReturn) {
  EXPECT_THAT(parse_items("f",
                          "\xEF\xBB\xBF"
                          "a\r\n\r\n\n b \n#c\r\r\n\xFF",
                          Separator::newline),
              ElementsAre("a", " b ", "#c\r", "\xFF"));
  EXPECT_THAT(parse_items("f",
                          "\xEF\xBB\xBF"
                          "a\r\n\0\0b"s,
                          Separator::nul),
              ElementsAre("\xEF\xBB\xBF"
                          "a\r\n",
                          "b"));
}

TEST(Items, AreTheSameHoweverTheirBytesArrive) {
  for (const std::string text : {"\xEF\xBB\xBF"
                                 "a\r\nb\rc\r\n\r\nd",
                                 "a\rb\r\n\rc\nd\r", "\na\rb\n"}) {
    ItemParser parser{"f", Separator::newline};
    std::vector<std::string> items;
    for (std::size_t at = 0; !parser.is_done(); ++at) {
      if (at < text.size()) parser.add(text.substr(at, 1));
      if (at >= text.size()) parser.finish();
      while (std::optional<std::string> item = parser.take()) items.push_back(std::move(*item));
    }
    EXPECT_EQ(items, parse_items("f", text, Separator::newline));
  }
}

TEST(Items, AReturnAloneEndsALineOnlyIfItEndsTheFirst) {
  EXPECT_THAT(parse_items("f", "a\rb\nc", Separator::newline), ElementsAre("a", "b", "c"));
  EXPECT_THAT(parse_items("f", "a\r\nb\rc", Separator::newline), ElementsAre("a", "b\rc"));
}

TEST(Items, WhatCannotBeAnArgumentIsRefusedWithItsLine) {
  EXPECT_THAT([] { parse_items("f", "a\nb\0c"s, Separator::newline); },
              ThrowsMessage<FileError>(StartsWith("f:2: there is a NUL byte")));
  EXPECT_THAT([] { parse_items("f", "\n\n" + std::string(128 << 10, 'x'), Separator::newline); },
              ThrowsMessage<FileError>(StartsWith("f:3: an item may have at most")));
}

}  // namespace
}  // namespace tether::files
