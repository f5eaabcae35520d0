#include "client/cli/output/line_shaper.h"

#include <gtest/gtest.h>

#include <random>
#include <sstream>

namespace tether::cli {
namespace {

struct Shaping {
  explicit Shaping(unsigned task_count, ShapeOptions options = {})
      : tasks(task_count),
        shaper(
            std::move(options),
            [this](OutputStream stream, std::string_view data) {
              (stream == OutputStream::out ? out : err) += data;
            },
            [this](const LogChunk& chunk) { out += "<" + std::to_string(chunk.dropped) + ">"; }) {}

  void feed(LogChunk chunk) {
    chunk.task = "t" + std::to_string(chunk.task_index);
    shaper.feed({.chunks = {std::move(chunk)}, .task_count = tasks});
  }
  void write(unsigned task, std::string data) {
    feed({.task_index = task, .data = std::move(data)});
  }

  unsigned tasks;
  std::string out;
  std::string err;
  LineShaper shaper;
};

ShapeOptions on_terminal() { return {.is_terminal = {true, true}}; }

TEST(LineShaper, OneTasksBytesPassUnchangedAndAtOnce) {
  Shaping shaping{1, on_terminal()};
  const std::string bytes{"a\0\xff\rb", 5};
  shaping.write(0, bytes);
  EXPECT_EQ(shaping.out, bytes);
  shaping.feed({.stream = OutputStream::err, .data = "oops", .last = true});
  shaping.shaper.finish();
  EXPECT_EQ(shaping.out, bytes);
  EXPECT_EQ(shaping.err, "oops");
}

TEST(LineShaper, APromptShowsAtOnceAndGetsItsNameAgainAfterAnEnter) {
  bool entered = false;
  ShapeOptions options = on_terminal();
  options.prompt = {.task_index = 1,
                    .was_entered = [&] { return std::exchange(entered, false); },
                    .screen_size = [] { return std::nullopt; }};
  Shaping shaping{2, options};
  shaping.write(0, "held");
  shaping.write(1, "line\n(Pdb) ");
  EXPECT_EQ(std::exchange(shaping.out, ""), "[t1] line\n[t1] (Pdb) ");
  entered = true;
  shaping.write(1, "42\n(Pdb) ");
  EXPECT_EQ(std::exchange(shaping.out, ""), "[t1] 42\n[t1] (Pdb) ");
  // This terminal cannot put a line above the prompt.
  shaping.write(0, "\n");
  EXPECT_EQ(shaping.out, "\n[t0] held\n");
}

TEST(LineShaper, InAFileEvenThePromptingTasksLinesAreWhole) {
  Shaping shaping{2, {.prompt = PromptOptions{.was_entered = [] { return false; }}}};
  shaping.write(0, "he");
  shaping.write(1, "other\n");
  shaping.write(0, "llo\n");
  EXPECT_EQ(shaping.out, "[t1] other\n[t0] hello\n");
}

TEST(LineShaper, RawPassesSeveralTasksUnchanged) {
  Shaping shaping{2, {.raw = true}};
  shaping.write(0, "a");
  shaping.write(1, "b");
  EXPECT_EQ(shaping.out, "ab");
}

TEST(LineShaper, LinesOfDifferentTasksAndStreamsNeverMix) {
  Shaping shaping{2};
  shaping.write(0, "he");
  shaping.write(1, "other\n\n");
  shaping.feed({.stream = OutputStream::err, .data = "warning\n"});
  shaping.write(0, "llo\n");
  EXPECT_EQ(shaping.out, "[t1] other\n[t1] \n[t0] hello\n");
  EXPECT_EQ(shaping.err, "[t0] warning\n");
}

TEST(LineShaper, ALastLineGetsItsNewlineWhenItsTaskEnds) {
  Shaping shaping{2};
  shaping.write(0, "a");
  shaping.write(1, "b");
  shaping.feed({.task_index = 1, .last = true});
  EXPECT_EQ(shaping.out, "[t1] b\n");
  shaping.shaper.finish();
  EXPECT_EQ(shaping.out, "[t1] b\n[t0] a\n");
}

TEST(LineShaper, ALineIsCutOnlyPastOneMebibyte) {
  const std::string longest(1 << 20, 'x');
  Shaping shaping{2};
  shaping.write(0, longest);
  shaping.write(0, "\n");
  shaping.write(1, longest + "y\n");
  EXPECT_TRUE(shaping.out == "[t0] " + longest + "\n[t1] " + longest + "\n[t1] y\n");
}

TEST(LineShaper, ACutFallsBetweenCharacters) {
  Shaping shaping{2, {.longest_line = 7}};
  shaping.write(0, "한글날\n");
  EXPECT_EQ(shaping.out, "[t0] 한글\n[t0] 날\n");
}

TEST(LineShaper, AllUnfinishedLinesTogetherAreBounded) {
  Shaping shaping{3, {.most_held = 8}};
  shaping.write(0, "aaaa");
  shaping.write(1, "bbbb");
  EXPECT_EQ(shaping.out, "");
  shaping.write(2, "c");
  EXPECT_EQ(shaping.out, "[t2] c\n");
}

TEST(LineShaper, AnAddedTaskBeginsOnALineOfItsOwn) {
  Shaping shaping{1};
  shaping.write(0, "alone");
  shaping.tasks = 2;
  shaping.write(1, "new\n");
  shaping.write(0, "old\n");
  EXPECT_EQ(shaping.out, "alone\n[t1] new\n[t0] old\n");
}

TEST(LineShaper, ALineIsNotJoinedAcrossAGap) {
  Shaping shaping{2};
  shaping.write(0, "before");
  shaping.feed({.data = "after\n", .dropped = 9});
  EXPECT_EQ(shaping.out, "[t0] before\n<9>[t0] after\n");
}

TEST(LineShaper, OffATerminalABarGivesItsLatestStateWhenItIsDueAndAtItsEnd) {
  Shaping shaping{2};
  shaping.write(0, "a line\r\nhalf a line");
  shaping.write(1, "\r1%\r2%");
  EXPECT_EQ(std::exchange(shaping.out, ""), "[t0] a line\r\n");
  ASSERT_TRUE(shaping.shaper.bars_due());
  shaping.shaper.pass_bars();
  shaping.shaper.pass_bars();
  EXPECT_FALSE(shaping.shaper.bars_due());
  EXPECT_EQ(std::exchange(shaping.out, ""), "[t1] 2%\n");
  shaping.write(1, "\r3%\r4%\r\n5%\r");
  shaping.shaper.pass_bars();
  shaping.write(1, "\n\rgone\r    \r");
  shaping.feed({.task_index = 1, .last = true});
  EXPECT_EQ(shaping.out, "[t1] 4%\n[t1] 5%\n");
}

TEST(LineShaper, ScreenAndCursorCodesAreDroppedHoweverTheyAreSplit) {
  const std::string written =
      "\x1b[2J\x1b[H\x1b[?25la\x1b[1Gb\x1b]0;title\a\x1b"
      "c\x1b(0\x1b[3A\x0e c\n"
      "\b\bab\b\b\bc\n\x1b]never ended\nnext\nold\x1b[2K\x1b[1Gnew\n\x1b[?25h";
  for (const std::size_t step : {std::size_t{1}, std::size_t{3}, written.size()}) {
    Shaping shaping{2};
    for (std::size_t at = 0; at < written.size(); at += step) {
      shaping.write(0, written.substr(at, step));
    }
    shaping.shaper.finish();
    EXPECT_EQ(shaping.out, "[t0] ab c\n[t0] ab\b\bc\n[t0] never ended\n[t0] next\n[t0] new\n");
  }
}

TEST(LineShaper, EachTaskKeepsItsOwnColours) {
  Shaping shaping{2};
  shaping.write(0, "\x1b[1;38;2;0;1;2mone\n");
  shaping.write(1, "plain\n");
  shaping.write(0, "two\x1b[22;44m\nthree\x1b[m\nfour\n\x1b[0m");
  shaping.shaper.finish();
  EXPECT_EQ(shaping.out,
            "[t0] \x1b[1;38;2;0;1;2mone\x1b[0m\n[t1] plain\n"
            "[t0] \x1b[1m\x1b[38;2;0;1;2mtwo\x1b[22;44m\x1b[0m\n"
            "[t0] \x1b[38;2;0;1;2m\x1b[44mthree\x1b[m\n[t0] four\n");
}

TEST(LineShaper, AShorterStateOfABarLeavesNothingOfTheLast) {
  Shaping shaping{2, on_terminal()};
  shaping.write(0, "long\r\x1b[Kok");
  EXPECT_EQ(shaping.out, "[t0] long\r\x1b[K[t0] ok\r");
}

TEST(LineShaper, WithoutNamesLinesForAFileKeepEveryByte) {
  Shaping shaping{2, {.no_names = true}};
  shaping.write(0, "a\rb\x1b[2J");
  shaping.write(1, "[rank1]: other\n");
  shaping.shaper.pass_bars();
  shaping.write(0, "\x1b[31m\n");
  EXPECT_EQ(shaping.out, "[rank1]: other\na\rb\x1b[2J\x1b[31m\n");
}

TEST(LineShaper, ABatchThatMayGrowHasNamesFromItsFirstItem) {
  Shaping shaping{1};
  shaping.shaper.feed(
      {.chunks = {{.task = "job.0", .data = "a\n"}}, .task_count = 1, .may_grow = true});
  EXPECT_EQ(shaping.out, "[job.0] a\n");
}

struct Merging {
  explicit Merging(MergeOptions options = {})
      : merger(options, [this](OutputStream, std::string_view data) { place += data; }) {}

  // As for a reader who follows.
  void show(OutputStream stream, std::string_view data) {
    merger.write(stream, data);
    merger.show_unfinished();
  }

  std::string place;
  StreamMerger merger;
};

TEST(StreamMerger, NeitherStreamGetsIntoTheOthersLine) {
  Merging merging;
  merging.show(OutputStream::out, "a\nout");
  merging.show(OutputStream::err, "err 1\nerr");
  merging.show(OutputStream::out, " 1\nlast");
  merging.merger.finish();
  EXPECT_EQ(merging.place, "a\nerr 1\nout 1\nerr\nlast");
}

TEST(StreamMerger, ABarShowsAtOnceAndMakesWayForALine) {
  Merging merging;
  merging.show(OutputStream::err, "\r1%");
  EXPECT_EQ(merging.place, "\r1%");
  merging.show(OutputStream::out, "line\n");
  merging.show(OutputStream::err, "\n");
  EXPECT_EQ(merging.place, "\r1%\nline\n");
}

TEST(StreamMerger, ATerminalShowsAnUnfinishedLineAndTakesItBack) {
  Merging merging{{.is_terminal = true}};
  merging.show(OutputStream::out, "wait");
  merging.show(OutputStream::err, "warning\n");
  merging.show(OutputStream::out, "ed\n");
  EXPECT_EQ(merging.place, "wait\r\x1b[Kwarning\nwaited\n");
}

TEST(LineShaper, ProgressShowsAtOnceWhetherTheReturnComesLastOrFirst) {
  Shaping shaping{2, on_terminal()};
  shaping.write(0, "1%\r");
  EXPECT_EQ(shaping.out, "[t0] 1%\r");
  shaping.write(0, "\r2%");
  EXPECT_EQ(shaping.out, "[t0] 1%\r[t0] 2%\r");
  shaping.write(0, "\n");
  EXPECT_EQ(shaping.out, "[t0] 1%\r[t0] 2%\r\n");
}

TEST(LineShaper, AProgressLineThatAnotherErasedIsShownAgainAtItsEnd) {
  Shaping shaping{2, on_terminal()};
  shaping.write(0, "done\r");
  shaping.write(1, "x\n");
  shaping.write(0, "\n");
  EXPECT_EQ(shaping.out, "[t0] done\r\x1b[K[t1] x\n[t0] done\r\n");
}

TEST(LineShaper, ReturnAndNewlineEndOneLine) {
  Shaping shaping{2, on_terminal()};
  shaping.write(0, "a\r\n\r\nb\r\n");
  shaping.shaper.finish();
  EXPECT_EQ(shaping.out, "[t0] a\r\n[t0] \r\n[t0] b\r\n");
}

TEST(LineShaper, ColourGoesOnlyToATerminal) {
  Shaping shaping{2, {.is_terminal = {false, true}, .colour = true}};
  shaping.write(0, "a\n");
  shaping.feed({.stream = OutputStream::err, .data = "b\n"});
  EXPECT_EQ(shaping.out, "[t0] a\n");
  EXPECT_EQ(shaping.err, "\x1b[36m[t0] \x1b[0mb\n");
}

TEST(LineShaper, ALineHasTheTimeOfItsFirstByte) {
  Shaping shaping{1, {.timestamps = true}};
  shaping.feed({.time = Time{std::chrono::milliseconds{1020}}, .data = "a"});
  shaping.feed({.time = Time{std::chrono::seconds{2}}, .data = "b\nc\n"});
  EXPECT_EQ(shaping.out, "1970-01-01T00:00:01.020Z ab\n1970-01-01T00:00:02.000Z c\n");
}

TEST(LineShaper, EachTasksOutputCanBeRecoveredHoweverItWasSplit) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random{seed};
    Shaping shaping{3};
    std::array<std::string, 3> written;
    for (int i = 0; i < 50; ++i) {
      const unsigned task = random() % 3;
      std::string piece(random() % 9, ' ');
      for (char& c : piece) c = "ab \n\xed\x95"[random() % 6];
      written[task] += piece;
      shaping.write(task, piece);
    }
    shaping.shaper.finish();

    std::array<std::string, 3> recovered;
    std::istringstream lines{shaping.out};
    for (std::string line; std::getline(lines, line);)
      recovered.at(line.at(2) - '0') += line.substr(5) + '\n';
    for (std::string& text : written) {
      if (!text.empty() && !text.ends_with('\n')) text += '\n';
    }
    ASSERT_EQ(recovered, written) << "seed " << seed;
  }
}

}  // namespace
}  // namespace tether::cli
