#include "common/diagnosis/diagnoser.h"

#include <gmock/gmock.h>

#include <csignal>
#include <random>
#include <stdexcept>

#include "common/fd.h"
#include "common/text.h"

namespace tether::diagnosis {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr WallTime kStart{1'798'000'000s};

// What a real runtime printed: see make_samples.sh.
std::string sample(const std::string& name) {
  return common::read_file(SAMPLES "/" + name + ".txt").value();
}

OutputPiece err(std::string_view data, Duration at = {}) { return {true, kStart + at, data}; }
OutputPiece out(std::string_view data, Duration at = {}) { return {false, kStart + at, data}; }

Symptom diagnose(const Ending& ending) { return Diagnoser{{}}.diagnose(ending); }

Symptom exited(std::vector<OutputPiece> output, int code = 1, Duration at = 100ms) {
  return diagnose({.output = std::move(output), .exit_code = code, .at = kStart + at});
}

Symptom told(std::vector<OutputPiece> output, Duration at) {
  return diagnose(
      {.output = std::move(output), .signal = SIGTERM, .was_told = true, .at = kStart + at});
}

struct Case {
  const char* sample;
  const char* message;  // Its beginning.
  Victim victim = Victim::no;
  bool out_of_memory = false;
};

constexpr Case kCases[] = {
    {"python-plain", "ValueError: loss is NaN"},
    {"python-warning-after", "KeyError: 'shard'"},
    {"python-wrapped-victim", "RuntimeError: step 3 failed", Victim::cut_off},
    {"python-victim-in-finally", "ZeroDivisionError"},
    {"python-victim-after-miss", "BrokenPipeError", Victim::cut_off},
    {"python-interrupted", "KeyboardInterrupt"},
    {"python-segfault", "Fatal Python error: Segmentation fault"},
    {"python-thread-after", "AssertionError: bad shape"},
    {"python-group", "ValueError: first"},
    {"python-syntax", "SyntaxError: '(' was never closed"},
    {"python-memory", "MemoryError", Victim::no, true},
    {"python-refused", "ConnectionRefusedError", Victim::refused},
    {"python-timeout", "TimeoutError: timed out", Victim::waited},
    {"python-pipe-end", "EOFError", Victim::cut_off},
    {"python-empty-pickle", "EOFError: Ran out of input"},
    {"torch-closed", "RuntimeError: [pair.cc:553] Connection closed by peer", Victim::cut_off},
    {"cpp-throw", "std::runtime_error: no such shard"},
    {"cpp-assert", "cpp: job.cc:5: int main(int, char**): Assertion"},
    {"cpp-memory", "std::bad_alloc", Victim::no, true},
    {"rust-panic", "panic: no such shard"},
    {"rust-thread", "panic: no such shard"},
    {"rust-memory", "memory allocation of", Victim::no, true},
    {"rust-eof", "panic: called `Result::unwrap()`", Victim::cut_off},
    {"go-panic", "panic: assignment to entry in nil map"},
    {"go-deadlock", "fatal error: all goroutines are asleep"},
    {"go-eof", "20", Victim::cut_off},
    {"java-throw", "java.lang.IllegalStateException: no such shard"},
    {"java-memory", "java.lang.OutOfMemoryError", Victim::no, true},
    {"java-eof", "java.lang.RuntimeException: step 3 failed", Victim::cut_off},
    {"node-throw", "TypeError: Cannot read properties of null"},
    {"node-refused", "Error: connect ECONNREFUSED", Victim::refused},
};

void expect(const Symptom& symptom, const Case& wanted) {
  SCOPED_TRACE(wanted.sample);
  EXPECT_THAT(symptom.message, StartsWith(wanted.message));
  EXPECT_EQ(symptom.victim, wanted.victim);
  EXPECT_EQ(symptom.out_of_memory, wanted.out_of_memory);
}

TEST(Diagnoser, PullsTheMessageOutOfEachRuntimesFailure) {
  for (const Case& wanted : kCases)
    expect(exited({out("step 1\n"), err(sample(wanted.sample))}), wanted);
}

TEST(Diagnoser, ReadsATerminalsOutputCutAnywhere) {
  std::mt19937 random{1};
  for (const Case& wanted : kCases) {
    std::string text = "50%\r\x1b[1m60%\x1b[0m\r\n";
    for (const char c : sample(wanted.sample)) text += c == '\n' ? "\r\n" : std::string(1, c);
    std::vector<OutputPiece> output;
    for (std::size_t at = 0; at < text.size(); at += output.back().data.size()) {
      output.push_back(out(std::string_view{text}.substr(at, 1 + random() % 20)));
    }
    expect(exited(output), wanted);
  }
}

TEST(Diagnoser, FindsThePlaceInTheProgramsOwnCode) {
  const std::pair<const char*, const char*> places[] = {{"python-plain", "step (job.py:2)"},
                                                        {"python-segfault", "load (job.py:3)"},
                                                        {"torch-closed", "train (ranks.py:53)"},
                                                        {"rust-thread", "job.rs:5"},
                                                        {"go-panic", "job.go:7"},
                                                        {"java-throw", "Job.java:3"},
                                                        {"node-throw", "job.js:1"}};
  for (const auto& [name, place] : places) EXPECT_EQ(exited({err(sample(name))}).place, place);
}

TEST(Diagnoser, ReadsATracebackWhoseBeginningIsLost) {
  const Symptom symptom = exited({err(sample("python-plain").substr(10))});
  EXPECT_EQ(symptom.message, "ValueError: loss is NaN");
  EXPECT_TRUE(symptom.is_explicit);
}

TEST(Diagnoser, KnowsTheVictimsOfLibraries) {
  const std::pair<const char*, Victim> errors[] = {
      {"RuntimeError: Read error [127.0.0.1]:1924: Connection reset by peer", Victim::cut_off},
      {"RuntimeError: Timed out waiting 8000ms for recv operation to complete", Victim::waited},
      {"torch.distributed.DistNetworkError: Failed to recv, got 0 bytes.", Victim::cut_off},
      {"DistStoreError: Timed out after 9 seconds waiting for clients. 2/3 clients joined.",
       Victim::waited},
      {"DistBackendError: NCCL error: remote process exited or there was a network error",
       Victim::cut_off},
      {"terminate called after throwing an instance of 'c10::DistBackendError'\n"
       "  what():  [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=3)",
       Victim::waited},
      {"Fatal error in PMPI_Send: Other MPI error, error stack:\n"
       "MPIDI_CH3_iSendv(34): Communication error with rank 0",
       Victim::cut_off},
      {"rpc error: code = Unavailable desc = failed to connect to all addresses", Victim::refused},
      {"cat: write error: Broken pipe", Victim::cut_off},
      {"ImportError: cannot import name 'StableDiffusionImagePipeline'", Victim::no},
      {"DistBackendError: NCCL error: invalid usage", Victim::no},
      {"TimeoutError: the epoch took too long", Victim::no}};
  for (const auto& [text, victim] : errors) EXPECT_EQ(exited({err(text)}).victim, victim) << text;
}

TEST(Diagnoser, AVictimThatAbortsOnItsWayOutIsStillAVictim) {
  const std::string text =
      sample("torch-closed") +
      "terminate called without an active exception\nFatal Python error: Aborted\n\n"
      "Thread 0x7f (most recent call first):\n  <no Python frame>\n\nExtension modules: torch._C "
      "(total: 1)\n";
  EXPECT_EQ(diagnose({.output = {err(text)}, .signal = SIGABRT, .at = kStart}).victim,
            Victim::cut_off);
}

std::string traceback(const std::string& error, const std::string& inner_frame = "") {
  return "Traceback (most recent call last):\n  File \"job.py\", line 9, in <module>\n" +
         inner_frame + error + "\n";
}

TEST(Diagnoser, KnowsTheVictimsOfHorovodJaxOpenMpiAndGloo) {
  for (const std::string& text :
       {traceback("HorovodInternalError: Horovod has been shut down. This was caused by"),
        std::string{"F0301 10:00:00.1 7 client.h:77] Terminating process because the JAX "
                    "distributed service detected fatal errors."},
        std::string{"An MPI communication peer process has unexpectedly disconnected.  This"},
        traceback("RuntimeError: [/gloo/pair.cc:589] Read timeout [::1]:7")}) {
    EXPECT_NE(exited({err(text)}).victim, Victim::no) << text;
  }
}

TEST(Diagnoser, AnAbortDoesNotHideWhatTheWatchdogSaidAMinuteEarlier) {
  const Symptom symptom = diagnose(
      {.output = {err("[rank1]:[E301 10:00:00.1 ProcessGroupNCCL.cpp:632] [Rank 1] Watchdog caught "
                      "collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE)\n"),
                  err("Fatal Python error: Aborted\n", 1min)},
       .signal = SIGABRT,
       .at = kStart + 1min});
  EXPECT_THAT(symptom.message, StartsWith("Watchdog caught collective operation timeout"));
  EXPECT_EQ(symptom.victim, Victim::waited);
  EXPECT_THAT(symptom.collectives, ElementsAre(Collective{.work = 7, .operation = "ALLREDUCE"}));
}

TEST(Diagnoser, GivesBothEndsOfAChain) {
  const std::string link =
      "\nThe above exception was the direct cause of the following exception:\n\n";
  const Symptom symptom = exited(
      {err(traceback("KeyError: 'label'", "  File \"data.py\", line 3, in load\n") + link +
           traceback("OSError: in between") + link + traceback("RuntimeError: step failed"))});
  EXPECT_EQ(symptom.message, "RuntimeError: step failed, caused by KeyError: 'label'");
  EXPECT_THAT(symptom.evidence, ElementsAre("the KeyError was raised at load (data.py:3)"));
  EXPECT_THAT(exited({err(sample("java-eof"))}).message,
              HasSubstr(", caused by java.io.EOFException"));
}

TEST(Diagnoser, AMessageThatEndsInAColonTakesItsNextLine) {
  EXPECT_EQ(
      exited({err(traceback("RuntimeError: Error(s) in loading Net:\n\tMissing key: w\nmore"))})
          .message,
      "RuntimeError: Error(s) in loading Net: Missing key: w");
  EXPECT_EQ(exited({err("cannot read these files:\n  a.csv\n")}).message,
            "cannot read these files: a.csv");
}

TEST(Diagnoser, AConnectionThatADatasetHasLostMakesNoVictim) {
  const std::string reset = "ConnectionResetError: [Errno 104] Connection reset by peer";
  EXPECT_EQ(exited({err(traceback(reset))}).victim, Victim::cut_off);
  EXPECT_EQ(exited({err(traceback(reset, "  File \"data.py\", line 3, in __getitem__\n"))}).victim,
            Victim::no);
  const Symptom symptom = exited({err(
      traceback(
          "ConnectionResetError: Caught ConnectionResetError in DataLoader worker process 0.") +
      "Original Traceback (most recent call last):\n  File \"data.py\", line 3, in __iter__\n" +
      reset + "\n")});
  EXPECT_EQ(symptom.victim, Victim::no);
  EXPECT_EQ(symptom.message, reset);
  EXPECT_EQ(symptom.place, "__iter__ (data.py:3)");
}

TEST(Diagnoser, ADeadWorkerIsNotBlamedOnTheLineWhereItsParentWas) {
  const Symptom symptom = exited(
      {err(traceback("RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed. "))});
  EXPECT_THAT(symptom.message, HasSubstr("DataLoader worker"));
  EXPECT_EQ(symptom.place, "");
}

TEST(Diagnoser, AScriptMayGoOnAfterItsLauncherHasFailed) {
  const std::string report =
      "E0301 api.py:9] failed (exitcode: -9) local_rank: 1 (pid: 7) of binary: x\n";
  EXPECT_EQ(exited({err(report)}).rank, 1U);
  const Symptom symptom = exited({err(report), err("upload: no such file\n", 1min)}, 1, 1min);
  EXPECT_EQ(symptom.rank, std::nullopt);
  EXPECT_EQ(symptom.message, "upload: no such file");
}

TEST(Diagnoser, SigpipeMakesAVictimEvenThroughAShell) {
  EXPECT_EQ(diagnose({.signal = SIGPIPE}).victim, Victim::cut_off);
  EXPECT_EQ(diagnose({.exit_code = 141}).victim, Victim::cut_off);
  EXPECT_EQ(diagnose({.signal = SIGSEGV}).victim, Victim::no);
}

TEST(Diagnoser, ABareSigkillSaysNothing) {
  const Symptom symptom = diagnose({.output = {err("step 41\n")}, .signal = SIGKILL, .at = kStart});
  EXPECT_EQ(symptom.message, "");
  EXPECT_FALSE(symptom.out_of_memory);
  EXPECT_THAT(symptom.last_lines, ElementsAre("step 41"));
}

TEST(Diagnoser, KnowsCudasOutOfMemory) {
  EXPECT_TRUE(exited({err("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB")})
                  .out_of_memory);
}

TEST(Diagnoser, TakesAPlainLastLine) {
  const Symptom symptom = exited({err("loading\nno model named x\n"), out("bye\n")}, 3);
  EXPECT_EQ(symptom.message, "no model named x");
  EXPECT_FALSE(symptom.is_explicit);
  EXPECT_EQ(exited({err("error: bad flag\nusage: x [-v]\n")}, 2).message, "error: bad flag");
  EXPECT_EQ(exited({out("step 3\n")}, 3).message, "");
  EXPECT_EQ(exited({err("done\n")}, 0).message, "");
}

TEST(Diagnoser, AnErrorThatWasSurvivedIsNoEvidence) {
  const std::string error = sample("python-refused");
  EXPECT_EQ(exited({err(error)}, 3, 4900ms).victim, Victim::refused);
  EXPECT_EQ(exited({err(error)}, 3, 5100ms).victim, Victim::no);
  EXPECT_EQ(exited({err(error), out("connected\n", 900ms)}, 3, 2s).victim, Victim::refused);
  EXPECT_EQ(exited({err(error), out("connected\n", 1s)}, 3, 2s).victim, Victim::no);
  EXPECT_EQ(exited({err("retrying: Connection refused\n"), err("bad row\n", 1s)}, 3, 1s).victim,
            Victim::no);
  EXPECT_EQ(exited({err("retrying: Connection refused\n")}, 3, 6s).message, "");
  EXPECT_EQ(told({err(error)}, 1min).message, "");
}

TEST(Diagnoser, ALateWarningOrASlowExitIsNotSurvival) {
  const std::string error = sample("torch-closed");
  const char* warning = "[rank0]:[W1225 10:00:02.1 ProcessGroupNCCL.cpp:1479] not destroyed\n";
  EXPECT_EQ(exited({err(error), err(warning, 2s)}, 1, 3s).victim, Victim::cut_off);
  EXPECT_EQ(exited({err(error)}, 1, 10s).victim, Victim::cut_off);
}

TEST(Diagnoser, IgnoresWhatTheStopBroughtAbout) {
  EXPECT_EQ(told({err(sample("python-interrupted"), 2s)}, 1s).message, "");
  EXPECT_EQ(told({err("error: received signal 15\nshutting down\n", 2s)}, 1s).message, "");
  EXPECT_EQ(told({err(sample("python-interrupted-in-finally"), 2s)}, 1s).message,
            "ValueError: loss is NaN");
}

TEST(Diagnoser, KeepsTheErrorOfATaskThatTheStopFoundExiting) {
  const Symptom symptom = told({err(sample("python-plain")), out("bye\n", 9s)}, 8s);
  EXPECT_EQ(symptom.message, "ValueError: loss is NaN");
  EXPECT_EQ(symptom.printed_at, kStart);
}

TEST(Diagnoser, ReadsTheErrorFile) {
  const Symptom symptom = diagnose({.error_file = R"({"message": {"message": "ValueError: x\nmore",
      "extraInfo": {"py_callstack": "", "timestamp": "1798000000"}}})",
                                    .exit_code = 1,
                                    .at = kStart});
  EXPECT_EQ(symptom.message, "ValueError: x");
  EXPECT_EQ(symptom.printed_at, kStart);
  EXPECT_EQ(diagnose({.error_file = R"({"message": "Connection closed by peer"})"}).victim,
            Victim::cut_off);
}

TEST(Diagnoser, PassesOverAnErrorFileThatIsDamaged) {
  for (const std::string& content : {std::string{R"({"message": {"mess)"}, std::string{"[1]"},
                                     std::string{R"({"message": 7})"}, std::string(60000, '[')}) {
    EXPECT_EQ(
        diagnose({.output = {err("bad row")}, .error_file = content, .exit_code = 1, .at = kStart})
            .message,
        "bad row");
  }
}

TEST(Diagnoser, AUsersPatternMakesAVictim) {
  const Diagnoser diagnoser{{R"(shard \d+ went away)"}};
  EXPECT_EQ(
      diagnoser.diagnose({.output = {out("shard 3 went away\n")}, .exit_code = 1, .at = kStart})
          .victim,
      Victim::cut_off);
  EXPECT_EQ(diagnoser.diagnose_reported("shard 3 went away").victim, Victim::cut_off);
  EXPECT_EQ(diagnoser.diagnose_reported("shard 3\nis corrupt").victim, Victim::no);
  EXPECT_EQ(diagnoser.diagnose_reported("shard 3\nis corrupt").message, "shard 3 is corrupt");
}

TEST(Diagnoser, RefusesABadPatternByName) {
  EXPECT_THAT(
      [] {
        Diagnoser({"fine", "(open"});
      },
      testing::ThrowsMessage<std::invalid_argument>(HasSubstr("\"(open\"")));
  EXPECT_THAT(pattern_error("x*").value(), HasSubstr("every error"));
  EXPECT_EQ(pattern_error("gone"), std::nullopt);
}

TEST(Diagnoser, GivesShortValidTextForAnyBytes) {
  std::mt19937 random{2};
  for (int round = 0; round < 300; ++round) {
    std::string text = sample(kCases[random() % std::size(kCases)].sample);
    text += sample(kCases[random() % std::size(kCases)].sample);
    for (int edit = 0; edit < 4; ++edit) {
      text.replace(random() % text.size(), random() % 30, 1 + random() % 2000,
                   static_cast<char>(random()));
    }
    const Symptom symptom = exited({err(text)});
    EXPECT_EQ(symptom.message, common::to_utf8(symptom.message));
    EXPECT_LE(symptom.message.size(), 1003U);
    EXPECT_LE(symptom.last_lines.size(), 3U);
  }
}

}  // namespace
}  // namespace tether::diagnosis
