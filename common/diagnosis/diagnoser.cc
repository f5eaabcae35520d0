#include "common/diagnosis/diagnoser.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <span>
#include <stdexcept>

#include "common/diagnosis/blame.h"
#include "common/diagnosis/error_file.h"
#include "common/diagnosis/reading.h"
#include "common/diagnosis/wording.h"
#include "common/text.h"

namespace tether::diagnosis {
namespace {

using namespace std::chrono_literals;

// An error did not end a task if the task ran on for this long after printing it.
constexpr Duration kSurvival = 5s;
// The same limit for a task that seems to have been exiting, which can be slow.
constexpr Duration kSlowExit = 30s;
// Nor did an error end a task that printed an ordinary line this much later.
constexpr Duration kWentOn = 1s;

constexpr std::size_t kLastLines = 3;
constexpr std::size_t kKeptOfRanks = 2 << 20;

bool was_survived(const Error& error, const Findings& findings, const Ending& ending) {
  // The main thread of a process may work on after its watchdog has doomed it.
  if (error.is_final && error.is_secondary && ending.exit_code != 0) return false;
  // A task that was told to stop may be the one that failed first, with a slow exit. Its error is
  // kept for longer, and the ranking weighs it by when it was printed.
  const bool is_exiting = ending.was_told ? victim_wording(error.message) == Victim::no
                                          : error.reaches_top && ending.exit_code == 1;
  if (!error.is_final && ending.at - error.at > (is_exiting ? kSlowExit : kSurvival)) return true;
  return std::ranges::any_of(findings.ordinary, [&](const Line* line) {
    const bool answers_stop = ending.was_told && line->at >= ending.at;
    return line->at - error.at >= kWentOn && !answers_stop;
  });
}

// The stop has brought this about, but unlike the other such errors it may have cost a checkpoint.
bool lost_loader_to_stop(const Findings& findings, const Ending& ending) {
  return ending.was_told && !findings.errors.empty() && findings.errors.back().at >= ending.at &&
         findings.errors.back().message.find("DataLoader worker") != std::string::npos;
}

// With no error of a known form, the last few lines are all there is.
void read_last_lines(const Lines& lines, const Ending& ending, const VictimTest& victims,
                     Symptom& symptom) {
  const bool chose_to_fail = !ending.was_told && ending.exit_code.value_or(0) != 0;
  auto best = lines.rend();
  std::array<std::size_t, 2> seen{};
  for (auto next = lines.rbegin(); next != lines.rend(); ++next) {
    const Line* line = *next;
    if (ending.at - line->at > kSurvival || lines.back()->at - line->at >= kWentOn) break;
    if (++seen[line->is_stderr ? 1 : 0] > kLastLines) continue;
    if (ending.was_told && line->at >= ending.at && says_interrupted(line->text)) continue;
    if (victims.of(line->text) != Victim::no || says_out_of_memory(line->text) ||
        sounds_like_error(line->text)) {
      best = next;
      break;
    }
    if (best == lines.rend() && chose_to_fail && line->is_stderr) best = next;
  }
  if (best != lines.rend())
    read_plain_line(**best, best == lines.rbegin() ? nullptr : best[-1], victims, symptom);
}

Symptom diagnose_one_process(const Ending& ending, const VictimTest& victims) {
  Symptom symptom;
  const std::vector<Line> lines = split_lines(ending.output);
  for (const Line& line : std::span{lines}.last(std::min(lines.size(), kLastLines))) {
    symptom.last_lines.push_back(as_line(line.text));
  }

  const Lines all = pointers_to(lines);
  const Findings findings = find_errors(all);
  const std::span<const Error> printed = fatal_chain(
      findings.errors,
      [&](const Error& error) {
        return ending.was_told && error.at >= ending.at && says_interrupted(error.message);
      },
      [&](const Error& error) { return was_survived(error, findings, ending); });
  const std::vector<Error> recorded = read_error_file(ending.error_file);
  if (!recorded.empty() && !(ending.was_told && says_interrupted(recorded.back().message))) {
    read_chain(recorded, victims, symptom);
    if (!printed.empty()) symptom.printed_at = printed.back().at;
    if (symptom.printed_at == WallTime{}) symptom.printed_at.reset();
  } else if (!printed.empty()) {
    read_chain(printed, victims, symptom);
    symptom.rank = printed.back().last_line->tag;
  } else if (lost_loader_to_stop(findings, ending)) {
    read_chain(std::span{findings.errors}.last(1), victims, symptom);
  } else {
    read_last_lines(findings.ordinary, ending, victims, symptom);
  }
  if (ending.exit_code != 0) read_surroundings(all, symptom);

  const bool broke_pipe = ending.signal == SIGPIPE || ending.exit_code == 128 + SIGPIPE;
  if (broke_pipe && !symptom.is_explicit && !symptom.out_of_memory)
    symptom.victim = Victim::cut_off;
  return symptom;
}

// Most tasks have no ranks in them, and are spared the search for launchers' words.
bool may_have_ranks(const Ending& ending) {
  static constexpr auto kSigns = std::to_array<std::string_view>(
      {"[rank", "exitcode", "Process name", "process rank", "MPI_A", "RUNNING AT",
       "srun: ", "terminated with", "return code", "<stderr>:"});
  std::string text;
  for (const OutputPiece& piece : ending.output) text += piece.data;
  return std::ranges::any_of(kSigns, [&](std::string_view sign) { return contains(text, sign); });
}

// Nothing unless the output is that of several ranks, and ends with their failure.
std::optional<Symptom> diagnose_ranks(const Ending& ending, const VictimTest& victims) {
  if (ending.exit_code == 0 || !may_have_ranks(ending)) return std::nullopt;
  Excerpt excerpt{kKeptOfRanks};
  excerpt.begin_file("", std::nullopt);
  for (const OutputPiece& piece : ending.output) {
    if (!ending.was_told || piece.at < ending.at) excerpt.feed(piece);
  }
  excerpt.end_file();
  Blame blame = find_blame(excerpt, victims);
  if (!blame.is_of_ranks()) return std::nullopt;
  // A script may go on after a launcher in it has failed.
  const WallTime last = std::ranges::max(blame.moments, {}, &Moment::at).at;
  if (ending.at - last > kSlowExit && ending.exit_code) return std::nullopt;

  Symptom symptom = *std::move(blame.cause);
  if (!symptom.printed_at) symptom.printed_at = blame.moments[0].at;
  const auto last_lines =
      std::span{blame.last_lines}.last(std::min(blame.last_lines.size(), kLastLines));
  symptom.last_lines.assign(last_lines.begin(), last_lines.end());
  return symptom;
}

}  // namespace

Diagnoser::Diagnoser(const std::vector<std::string>& victim_patterns) {
  for (const std::string& pattern : victim_patterns) {
    if (const std::optional<std::string> error = pattern_error(pattern)) {
      throw std::invalid_argument(
          fmt::format("the victim pattern {} is bad: {}", common::in_quotes(pattern), *error));
    }
  }
  victims_ = std::make_shared<VictimTest>(victim_patterns);
}

Symptom Diagnoser::diagnose(const Ending& ending) const {
  std::optional<Symptom> of_ranks = diagnose_ranks(ending, *victims_);
  return of_ranks ? *std::move(of_ranks) : diagnose_one_process(ending, *victims_);
}

Symptom Diagnoser::diagnose_reported(std::string_view message) const {
  const std::string text{trim(message).substr(0, 8 << 10)};
  std::string line = text;
  std::ranges::replace_if(
      line, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  Symptom symptom{.message = as_message(line), .is_explicit = true};
  symptom.out_of_memory = says_out_of_memory(text);
  symptom.host_fault = says_hardware_fault(text);
  if (!symptom.out_of_memory && !symptom.host_fault) symptom.victim = victims_->of(text);
  return symptom;
}

std::optional<std::string> pattern_error(const std::string& pattern) {
  const RE2 compiled{pattern, RE2::Quiet};
  if (!compiled.ok()) return compiled.error();
  if (RE2::PartialMatch("", compiled))
    return "it matches an empty line, and so would make every error a victim's";
  return std::nullopt;
}

}  // namespace tether::diagnosis
