#include "common/diagnosis/launchers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <set>
#include <utility>

#include "common/diagnosis/patterns.h"
#include "common/diagnosis/prefixes.h"
#include "common/parse_number.h"
#include "common/signals.h"

namespace tether::diagnosis {
namespace {

constexpr std::size_t kMostDeaths = 1 << 15;

// As strsignal(3) words them, which srun and the shells print.
std::optional<int> signal_called(std::string_view words) {
  constexpr auto kSignals =
      std::to_array<std::pair<std::string_view, int>>({{"Killed", SIGKILL},
                                                       {"Out Of Memory", SIGKILL},
                                                       {"Segmentation fault", SIGSEGV},
                                                       {"Aborted", SIGABRT},
                                                       {"Bus error", SIGBUS},
                                                       {"Terminated", SIGTERM},
                                                       {"Interrupt", SIGINT},
                                                       {"Illegal instruction", SIGILL},
                                                       {"Floating point exception", SIGFPE},
                                                       {"Broken pipe", SIGPIPE}});
  for (const auto& [name, signal] : kSignals) {
    if (words.starts_with(name)) return signal;
  }
  return std::nullopt;
}

// Of a cause, as tether words it.
Fault fault_in(std::string_view message) {
  static const LazyRE2 kStall{R"(silent|stalled|stuck|no output|heartbeat|sign of life)",
                              RE2::Latin1};
  if (message.starts_with("timed out")) return Fault::timeout;
  if (message.starts_with("exited with code 0")) return Fault::early_exit;
  if (contains(message, "lack of memory")) return Fault::oom;
  return matches(message, kStall) ? Fault::stall : Fault::exit;
}

// Python gives a signal as a negative code.
void set_code(Death& death, int code) {
  if (code >= 0) {
    death.exit_code = code;
  } else if (code >= -common::kHighestSignal) {
    death.signal = -code;
  }
}

// Each function is for one launcher, and returns true if the line was that launcher's.
class ReportReader {
 public:
  void read(const Line& line) {
    line_ = &line;
    text_ = line.text;
    if (quoted_traceback() || tether() || world_size() || slurm() || shell()) return;
    const bool is_known = torchrun() || torchrun_summary() || open_mpi() || mpich() || others();
    if (report_.first_line == nullptr && (is_known || text_.starts_with("Primary job")))
      report_.first_line = line_;
  }

  LauncherReport finish() {
    for (Death& death : report_.deaths) {
      const int number = death.signal.value_or(0);
      const bool is_stop = number == SIGTERM || number == SIGKILL;
      death.was_stopped |= stopped_pids_.erase(death.pid) > 0 && is_stop;
    }
    report_.unnamed_stopped = stopped_pids_.size();
    return std::move(report_);
  }

 private:
  bool add(Death death) {
    death.line = line_;
    if (death.rank >= kMostRanks) death.rank.reset();
    if (report_.first_line == nullptr) report_.first_line = line_;
    if (report_.deaths.size() < kMostDeaths) report_.deaths.push_back(std::move(death));
    return true;
  }

  bool stop(OutsideStop stop) {
    stop.line = report_.stop ? report_.stop->line : line_;
    if (!report_.stop || (stop.has_reason && !report_.stop->has_reason))
      report_.stop = std::move(stop);
    if (report_.first_line == nullptr) report_.first_line = line_;
    return true;
  }

  // Lightning, gloo and NCCL say as they start how many ranks there are.
  bool world_size() {
    static const LazyRE2 kSize{
        R"((?:MEMBER: \d+/|(is connected to )|NCCL INFO comm .* nranks )(\d{1,5})\b)", RE2::Latin1};
    std::string peers;
    Rank size = 0;
    if (!matches(text_, kSize, &peers, &size) || (!peers.empty() && !contains(text_, "peer ranks")))
      return false;
    report_.world_size = std::max<Rank>(report_.world_size, size + (peers.empty() ? 0 : 1));
    return true;
  }

  bool slurm() {
    if (!contains(text_, "srun: ") && !contains(text_, "slurmstepd") && !contains(text_, "error: "))
      return false;
    static const LazyRE2 kTasks{R"(srun: error: (\S+): tasks? ([\d,-]+): (.*))", RE2::Latin1};
    static const LazyRE2 kCancelled{
        R"(\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED AT \S+(?: DUE TO ([A-Za-z ]*[A-Za-z]))?)",
        RE2::Latin1};
    static const LazyRE2 kNode{R"(srun: error: Node failure on (\S+))", RE2::Latin1};
    static const LazyRE2 kMemory{R"(Detected \d+ oom[-_]kill event)", RE2::Latin1};
    std::string host;
    std::string tasks;
    std::string words;
    if (matches(text_, kTasks, &host, &tasks, &words)) return slurm_tasks(host, tasks, words);
    if (matches(text_, kCancelled, &words)) return slurm_cancelled(words);
    if (matches(text_, kNode, &host)) {
      return stop({.fault = Fault::lost,
                   .message = fmt::format("Slurm has lost the node {}", host),
                   .host = host,
                   .has_reason = true});
    }
    if (matches(text_, kMemory)) report_.oom_kill = line_;
    is_ending_step_ |= contains(text_, "srun: Terminating ");
    return report_.oom_kill == line_;
  }

  bool slurm_tasks(const std::string& host, std::string_view tasks, std::string_view words) {
    constexpr std::string_view kExited = "Exited with exit code ";
    Death death{.launcher = "srun", .signal = signal_called(words), .host = host};
    if (words.starts_with(kExited))
      death.exit_code = common::parse_number<int>(trim(words.substr(kExited.size())));
    if (!death.exit_code && !death.signal) return true;
    death.out_of_memory = words.starts_with("Out Of Memory");
    death.was_stopped =
        !death.out_of_memory && (death.signal == SIGTERM || death.exit_code == 128 + SIGTERM ||
                                 (death.signal == SIGKILL && (is_ending_step_ || report_.stop)));
    death.is_first = report_.deaths.empty();
    for (const Rank task : ranks_in(tasks)) {
      death.rank = task;
      add(death);
    }
    return true;
  }

  bool slurm_cancelled(std::string_view reason) {
    if (reason == "TIME LIMIT")
      return stop({.fault = Fault::timeout,
                   .message = "Slurm ended the job at its time limit",
                   .has_reason = true});
    if (reason == "NODE FAILURE")
      return stop({.fault = Fault::lost,
                   .message = "Slurm ended the job because a node failed",
                   .has_reason = true});
    if (reason == "PREEMPTION")
      return stop({.message = "Slurm pre-empted the job", .has_reason = true});
    if (reason == "JOB REQUEUE")
      return stop({.message = "Slurm requeued the job", .has_reason = true});
    return stop({.message = "the job was cancelled in Slurm"});
  }

  // "job.sh: line 9: 4242 Killed   python train.py"
  bool shell() {
    static const LazyRE2 kChild{
        R"((?:: line \d+: +\d+ |^)(Killed|Segmentation fault|Bus error|Illegal instruction|Aborted)(?:$| +\(core dumped\)|  ))",
        RE2::Latin1};
    std::string words;
    return matches(text_, kChild, &words) &&
           add({.launcher = "the shell", .signal = signal_called(words)});
  }

  bool torchrun() {
    static const LazyRE2 kClosing{R"(Sending process (\d+) closing signal)", RE2::Latin1};
    static const LazyRE2 kFailed{R"(failed \(exitcode: (-?\d+)\) local_rank: (\d+) \(pid: (\d+)\))",
                                 RE2::Latin1};
    static const LazyRE2 kSignal{
        R"(Received (\S+) death signal|SignalException: Process \d+ got signal: (\d+))",
        RE2::Latin1};
    Death death{.launcher = "torchrun", .is_first = true};
    int code = 0;
    std::string name;
    std::string number;
    if (matches(text_, kClosing, &death.pid)) {
      stopped_pids_.insert(death.pid);
      return true;
    }
    if (matches(text_, kFailed, &code, &death.rank.emplace(), &death.pid)) {
      set_code(death, code);
      death.is_local_rank = true;
      return add(death);
    }
    if (!matches(text_, kSignal, &name, &number)) return false;
    const std::optional<int> signal =
        common::parse_signal(name.substr(name.rfind('.') + 1) + number);
    return stop({.message = "torchrun was stopped by " +
                            (signal ? common::signal_name(*signal) : "a signal")});
  }

  // It has a few lines for each rank that failed, of which "exitcode" is the last that matters.
  bool torchrun_summary() {
    static const LazyRE2 kHost{R"(^ *host +: (\S+))", RE2::Latin1};
    static const LazyRE2 kRank{R"(^ *rank +: (\d+) \(local_rank: \d+\))", RE2::Latin1};
    static const LazyRE2 kCode{R"(^ *exitcode +: (-?\d+) \(pid: (\d+)\))", RE2::Latin1};
    if (text_.starts_with("Root Cause (first observed failure)")) return entry_.is_first = true;
    if (matches(text_, kHost, &entry_.host)) return false;  // Any program might print this.
    if (Rank rank = 0; matches(text_, kRank, &rank)) return (entry_.rank = rank).has_value();
    int code = 0;
    if (!matches(text_, kCode, &code, &entry_.pid)) return false;
    Death death = std::exchange(entry_, {});
    death.launcher = "torchrun";
    set_code(death, code);
    death.was_stopped = !death.is_first && death.signal == SIGTERM;
    // The line about the first failure had only its local rank.
    std::erase_if(report_.deaths, [&](const Death& earlier) {
      return earlier.pid == death.pid && earlier.host.empty();
    });
    return add(std::move(death));
  }

  bool quoted_traceback() {
    constexpr std::string_view kStart = "  traceback : ";
    const bool starts = text_.starts_with(kStart) && contains(text_, "Traceback (");
    is_quoting_ = !report_.deaths.empty() && (starts || (is_quoting_ && text_.starts_with("  ")));
    if (!is_quoting_) return false;
    Line& line = report_.deaths.back().traceback.emplace_back(*line_);
    line.text.erase(0, starts ? kStart.size() : 2);
    line.tag = report_.deaths.back().rank;
    return true;
  }

  bool open_mpi() {
    static const LazyRE2 kSignal{
        R"(noticed that process rank (\d+) with PID \d+ on node (\S+) exited on(?: signal (\d+))?)",
        RE2::Latin1};
    static const LazyRE2 kName{R"(^ *Process name: +\[.*,(\d+)\]\s*$)", RE2::Latin1};
    static const LazyRE2 kAbort{R"(MPI_ABORT was invoked on rank (\d+))", RE2::Latin1};
    static const LazyRE2 kCode{R"(^ *(?:Exit code:|with errorcode|Errorcode:|(signal)) +(-?\d+))",
                               RE2::Latin1};
    static const LazyRE2 kEarly{R"(has exited due to process rank (\d+) with PID)", RE2::Latin1};
    static const LazyRE2 kDaemon{R"(^ *Remote daemon *: .* on node (\S+))", RE2::Latin1};
    Death death{.launcher = "mpirun", .is_first = true};
    Rank rank = 0;
    std::string words;
    if (int code = 0; awaits_code_ && matches(text_, kCode, &words, &code)) {
      (words.empty() ? report_.deaths.back().exit_code : report_.deaths.back().signal) = code;
      awaits_code_ = false;
      return true;
    }
    if (matches(text_, kDaemon, &words)) {
      return stop({.fault = Fault::lost,
                   .message = fmt::format("mpirun has lost the node {}", words),
                   .host = words,
                   .has_reason = true});
    }
    if (matches(text_, kSignal, &rank, &death.host, &words)) {
      death.signal = common::parse_number<int>(words);
    } else if (matches(text_, kEarly, &rank)) {
      death.exit_code = 0;
    } else if (!matches(text_, kName, &rank) && !matches(text_, kAbort, &rank)) {
      return false;
    }
    death.rank = rank;
    awaits_code_ = !death.signal && !death.exit_code;
    return add(std::move(death));
  }

  bool mpich() {
    static const LazyRE2 kAbort{R"(application called MPI_Abort\(.*, (-?\d+)\) - process (\d+))",
                                RE2::Latin1};
    static const LazyRE2 kRank{R"(^= +RANK (\d+) PID \d+ RUNNING AT (\S+))", RE2::Latin1};
    static const LazyRE2 kEnd{R"(^= +(?:KILLED BY (SIGNAL)|EXIT (?:CODE|STATUS)): (\d+))",
                              RE2::Latin1};
    Death death{.launcher = "mpiexec"};
    Rank rank = 0;
    int code = 0;
    std::string signal;
    if (matches(text_, kRank, &rank, &entry_.host)) return (entry_.rank = rank).has_value();
    if (matches(text_, kAbort, &code, &rank)) {
      return add({.launcher = death.launcher, .rank = rank, .exit_code = code, .is_first = true});
    }
    if (!matches(text_, kEnd, &signal, &code)) return false;
    death.rank = std::exchange(entry_.rank, {});
    death.host = std::exchange(entry_.host, {});
    (signal.empty() ? death.exit_code : death.signal) = code;
    // It ends the other ranks with SIGKILL, and lists them too.
    death.was_stopped = death.signal == SIGKILL;
    return add(std::move(death));
  }

  bool others() {
    static const LazyRE2 kLightning{
        R"(\[rank: (\d+)\] Child process with PID \d+ terminated with code (-?\d+))", RE2::Latin1};
    static const LazyRE2 kSpawn{
        R"([Pp]rocess (\d+) terminated with (?:signal (\w+)|exit code (\d+)|the following error))",
        RE2::Latin1};
    // It prints the command of its last rank, whichever has failed.
    static const LazyRE2 kDeepSpeed{R"(exits with return code = (-?\d+))", RE2::Latin1};
    Death death{.is_first = true};
    Rank rank = 0;
    int code = 0;
    std::string signal;
    std::string digits;
    if (matches(text_, kLightning, &rank, &code)) {
      death.launcher = "Lightning";
      death.rank = rank;
    } else if (matches(text_, kDeepSpeed, &code)) {
      death.launcher = "deepspeed";
    } else if (matches(text_, kSpawn, &rank, &signal, &digits)) {
      death.launcher = "torch.multiprocessing";
      death.rank = rank;
      code = signal.empty() ? common::parse_number<int>(digits).value_or(1)
                            : -common::parse_signal(signal).value_or(-1);
    } else {
      return false;
    }
    set_code(death, code);
    return add(std::move(death));
  }

  bool tether() {
    if (!text_.starts_with("tether: ")) return false;
    static const LazyRE2 kOutcome{
        R"(^tether: group \d+(?: \(.*?\))? (failed|was interrupted): (?:(?:\S*\.(\d+)|main)(?: on (\S+))?: )?(.*))",
        RE2::Latin1};
    static const LazyRE2 kEnd{R"(^(?:killed by (SIG\w+)|exited with code (\d+)$))", RE2::Latin1};
    std::string outcome;
    std::string rank;
    std::string signal;
    std::string code;
    OutsideStop said{.line = line_};
    if (!matches(text_, kOutcome, &outcome, &rank, &said.host, &said.message)) return true;
    if (outcome != "failed") return stop(std::move(said));
    said.rank = common::parse_number<Rank>(rank);
    if (matches(said.message, kEnd, &signal, &code)) {
      return add({.launcher = "tether",
                  .rank = said.rank,
                  .exit_code = common::parse_number<int>(code),
                  .signal = common::parse_signal(signal),
                  .host = said.host,
                  .is_first = true});
    }
    if (said.rank >= kMostRanks) said.rank.reset();
    said.fault = fault_in(said.message);
    report_.verdict = std::move(said);
    return true;
  }

  LauncherReport report_;
  const Line* line_ = nullptr;
  std::string_view text_;
  Death entry_;  // What is known so far of a report that takes several lines.
  std::set<int> stopped_pids_;
  bool is_quoting_ = false;
  bool awaits_code_ = false;
  bool is_ending_step_ = false;
};

}  // namespace

LauncherReport read_launcher_report(const Lines& lines) {
  ReportReader reader;
  for (const Line* line : lines) reader.read(*line);
  return reader.finish();
}

bool is_from_launcher(std::string_view line) {
  static const LazyRE2 kWords{
      R"(closing signal|death signal|failed \(exitcode|^srun: |slurmstepd|^Primary job|sigkill_handler|^tether: )"
      R"(|Child process with PID|BAD TERMINATION|launch\.py:\d+:|MPI_ABORT was invoked|noticed that process rank)",
      RE2::Latin1};
  return matches(line, kWords);
}

bool is_from_node_launcher(std::string_view line) {
  static const LazyRE2 kWords{
      R"(closing signal|death signal|failed \(exitcode|ChildFailedError|sigkill_handler)",
      RE2::Latin1};
  return matches(line, kWords);
}

bool is_launchers_error(std::string_view message) {
  static const LazyRE2 kTypes{
      R"(^[\w.]*(?:ChildFailedError|SignalException|Process(?:Exited|Raised)Exception)\b)"
      R"(|^RuntimeError: Horovod detected that)",
      RE2::Latin1};
  return matches(message, kTypes);
}

bool ends_an_attempt(std::string_view line) {
  static const LazyRE2 kWords{
      R"(failed \(exitcode|exitcode +: |exits with return code| CANCELLED AT |srun: error: |SignalException: )"
      R"(|^ *Exit code: |noticed that process rank|^tether: .*(?:failed|restarting))",
      RE2::Latin1};
  return matches(line, kWords);
}

std::vector<Rank> ranks_in(std::string_view list) {
  static const LazyRE2 kRange{R"((\d{1,6})(?:-(\d{1,6}))?)", RE2::Latin1};
  std::vector<Rank> ranks;
  re2::StringPiece rest{list.data(), list.size()};
  Rank first = 0;
  for (std::string last; RE2::FindAndConsume(&rest, *kRange, &first, &last);) {
    const Rank end = std::min(common::parse_number<Rank>(last).value_or(first) + 1, kMostRanks);
    for (Rank rank = first; rank < end && ranks.size() < 1024; ++rank) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace tether::diagnosis
