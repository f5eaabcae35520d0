#include <gtest/gtest.h>

#include "client/cli/screen/control_key.h"
#include "client/cli/screen/screen_modes.h"

namespace tether::cli {
namespace {

TEST(ScreenModes, AReplayHasTheLastLinesAndThePrompt) {
  EXPECT_EQ(ScreenModes{}.replay("1\r\n2\r\n3\r\n(Pdb) ", 3), "2\r\n3\r\n(Pdb) ");
  EXPECT_EQ(ScreenModes{}.replay("1\r\n", 3), "1\r\n");
  EXPECT_EQ(ScreenModes{}.replay("", 3), "");
  EXPECT_EQ(ScreenModes{}.replay("old\033[H\033[2Jnew", 3), "new");
}

TEST(ScreenModes, AReplayAsksTheTerminalNothingAndDoesNotRing) {
  EXPECT_EQ(ScreenModes{}.replay("a\033[6n\033[c\033]11;?\a\033P+q54\033\\\a\033[31mb", 3),
            "a\033[31mb");
}

TEST(ScreenModes, AReplayHasAllOfTheAlternateScreenAndTheModesFromBeforeIt) {
  ScreenModes modes;
  EXPECT_EQ(modes.replay("shell\n\033[?1h\033[?1049h1\n2\n3\033[?25l", 1),
            "\033[?1h\033[?1049h1\n2\n3\033[?25l");
  EXPECT_EQ(modes.leave(), "\033[0m\033[?1l\033[?25h\033[?1049l");
  EXPECT_EQ(modes.leave(), "\033[0m");
  EXPECT_EQ(ScreenModes{}.replay("\033[?1049heditor\033[?1049l$ ", 9), "$ ");
}

TEST(ScreenModes, SequencesMayBeCutAnywhereAndNameSeveralModes) {
  ScreenModes modes;
  for (const char& byte : std::string_view{"x\033[?1000;1006;2004h\033[?1006l"}) {
    modes.feed({&byte, 1});
  }
  EXPECT_EQ(modes.leave(), "\033[0m\033[?1000l\033[?2004l");
}

TEST(ControlKey, IsReadAsPeopleWriteItAndFoundAsTerminalsSendIt) {
  for (const char* text : {"ctrl-q", "Ctrl+Q", "C-q", "^Q"}) {
    EXPECT_EQ(ControlKey::parse(text).value().name(), "Ctrl-Q");
  }
  for (const char* text : {"", "q", "ctrl-", "ctrl-1", "ctrl-[", "ctrl-m", "alt-q"}) {
    EXPECT_FALSE(ControlKey::parse(text)) << text;
  }
  const ControlKey key = ControlKey::parse("ctrl-]").value();
  for (const char* keys : {"ab\035c", "ab\033[27;5;93~", "ab\033[93;5u"}) {
    EXPECT_EQ(key.find_in(keys), 2U);
  }
  EXPECT_EQ(key.find_in("]\033[A"), std::string_view::npos);
}

}  // namespace
}  // namespace tether::cli
