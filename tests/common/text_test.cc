#include "common/text.h"

#include <gtest/gtest.h>

namespace tether::common {
namespace {

TEST(Text, ValidUtf8IsKept) { EXPECT_EQ(to_utf8("aé한😀"), "aé한😀"); }

TEST(Text, TheFirstCharacterIsDecodedWithItsSize) {
  EXPECT_EQ(first_character("한a").code, U'한');
  EXPECT_EQ(first_character("한a").size, 3);
  EXPECT_EQ(first_character("\xed\x95").code, U'\uFFFD');
  EXPECT_EQ(first_character("\xed\x95").size, 1);
}

TEST(Text, EachInvalidByteIsReplaced) {
  EXPECT_EQ(to_utf8("a\xffz"), "a\uFFFDz");
  EXPECT_EQ(to_utf8("\xed\x95"), "\uFFFD\uFFFD") << "cut short";
  EXPECT_EQ(to_utf8("\xc0\xaf"), "\uFFFD\uFFFD") << "too long a form";
  EXPECT_EQ(to_utf8("\xed\xa0\x80"), "\uFFFD\uFFFD\uFFFD") << "a surrogate";
  EXPECT_EQ(to_utf8("\xf4\x90\x80\x80"), "\uFFFD\uFFFD\uFFFD\uFFFD") << "past U+10FFFF";
}

TEST(Text, ControlCharactersAreSpelledOut) {
  EXPECT_EQ(printable("a\n\t\x1b[2J\x7f"), "a\\n\\t\\x1b[2J\\x7f");
  EXPECT_EQ(printable("\xc2\x9b"), "\\x9b");
  EXPECT_EQ(printable("£한"), "£한");
}

TEST(Text, IsShortenedBetweenCharacters) {
  EXPECT_EQ(shorten("한글", 6), "한글");
  EXPECT_EQ(shorten("한글", 5), "한…");
}

TEST(Text, OnlyASmallSlipGetsASuggestion) {
  EXPECT_EQ(did_you_mean("stauts", {"submit", "status"}), "; did you mean \"status\"?");
  EXPECT_EQ(did_you_mean("banana", {"submit", "status"}), "");
}

}  // namespace
}  // namespace tether::common
