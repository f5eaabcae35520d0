#include "common/diagnosis/diagnoser.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <deque>
#include <span>
#include <stdexcept>

#include <fmt/format.h>
#include "common/diagnosis/error_file.h"
#include "common/diagnosis/errors.h"
#include "common/diagnosis/lines.h"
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
constexpr std::size_t kLongestShownLine = 300;
constexpr std::size_t kLongestMessage = 1000;
constexpr std::size_t kLongestChain = 16;

RE2::Options quiet() {
  RE2::Options options;
  options.set_log_errors(false);
  return options;
}

std::string shown(std::string_view text, std::size_t limit) {
  return common::shorten(common::to_utf8(text), limit);
}

// gloo begins with the path of its source file, which would push the rest off the screen.
std::string without_build_path(std::string message) {
  const std::size_t start = message.find(": [/");
  const std::size_t end =
      message.find_first_of("] ", start == std::string::npos ? start : start + 2);
  if (end == std::string::npos || message.rfind(".cc:", end) - start > end - start) return message;
  return message.erase(start + 3, message.rfind('/', end) - start - 2);
}

bool is_survived(const Error& error, const Findings& findings, const Ending& ending) {
  // A task that was told to stop may be the one that failed first, with a slow exit. Its error is
  // kept for longer, and the ranking weighs it by when it was printed.
  const bool is_exiting = ending.was_told ? victim_wording(error.message) == Victim::no
                                          : error.reaches_top && ending.exit_code == 1;
  if (ending.at - error.at > (is_exiting ? kSlowExit : kSurvival)) return true;
  return std::ranges::any_of(findings.ordinary, [&](const Line* line) {
    const bool answers_stop = ending.was_told && line->at >= ending.at;
    return line->at - error.at >= kWentOn && !answers_stop;
  });
}

bool is_caused_by_stop(const Error& error, const Ending& ending) {
  return ending.was_told && error.at >= ending.at && says_interrupted(error.message);
}

// The stop has brought this about, but unlike the other such errors it may have cost a checkpoint.
bool lost_loader_to_stop(const Findings& findings, const Ending& ending) {
  return ending.was_told && !findings.errors.empty() && findings.errors.back().at >= ending.at &&
         findings.errors.back().message.find("DataLoader worker") != std::string::npos;
}

// The error that ended the task, last, after those that led to it.
std::span<const Error> fatal_chain(const Findings& findings, const Ending& ending) {
  const std::span<const Error> errors = findings.errors;
  std::size_t end = 0;
  for (std::size_t i = errors.size(); i > 0; --i) {
    const Error& error = errors[i - 1];
    if (is_caused_by_stop(error, ending)) continue;
    if (is_survived(error, findings, ending)) break;
    // Of several secondary errors, the first is the nearest to the cause.
    if (end == 0 || !error.is_secondary || errors[i].link == Error::Link::none) end = i;
    if (!error.is_secondary) break;
  }
  if (end == 0) return {};
  std::size_t begin = end - 1;
  while (begin > 0 && errors[begin].link != Error::Link::none) --begin;
  return errors.subspan(begin, end - begin);
}

// Programs raise and catch these all the time.
bool is_routine(const Error& error) {
  static constexpr auto kTypes = std::to_array<std::string_view>(
      {"KeyError", "IndexError", "AttributeError", "StopIteration", "BlockingIOError",
       "FileNotFoundError", "ImportError", "ModuleNotFoundError", "TimeoutError", "queue.Empty",
       "_queue.Empty", "SystemExit", "GeneratorExit"});
  return std::ranges::any_of(kTypes, [&](auto type) { return error.message.starts_with(type); });
}

}  // namespace

class Diagnoser::Patterns {
 public:
  explicit Patterns(const std::vector<std::string>& patterns) {
    for (const std::string& pattern : patterns) {
      if (const std::optional<std::string> error = pattern_error(pattern)) {
        throw std::invalid_argument(
            fmt::format("the victim pattern {} is bad: {}", common::in_quotes(pattern), *error));
      }
      patterns_.emplace_back(pattern, quiet());
    }
  }

  Victim victim(const std::string& text) const {
    if (const Victim known = victim_wording(text); known != Victim::no) return known;
    const bool matches = std::ranges::any_of(
        patterns_, [&](const RE2& pattern) { return RE2::PartialMatch(text, pattern); });
    return matches ? Victim::cut_off : Victim::no;
  }

  Victim victim(const Error& error) const {
    const Victim first = victim(error.message);
    return first != Victim::no || error.details.empty() ? first : victim(error.details);
  }

  void read_chain(std::span<const Error> chain, Symptom& symptom) const {
    chain = chain.last(std::min(chain.size(), kLongestChain));
    const Error* shown_error = &chain.back();
    for (const Error& error : chain) {
      symptom.out_of_memory |= says_out_of_memory(error.message);
      if (symptom.victim == Victim::no) symptom.victim = victim(error);
    }
    // A task that lost its peers while it cleaned up after an error of its own is no victim.
    if (symptom.victim != Victim::no && chain.size() > 1 &&
        chain[1].link == Error::Link::while_handling && victim(chain[0]) == Victim::no &&
        !is_routine(chain[0])) {
      shown_error = &chain.front();
      symptom.victim = Victim::no;
    }
    symptom.message = shown(without_build_path(shown_error->message), kLongestMessage);
    symptom.place = shown(shown_error->place, kLongestShownLine);
    symptom.is_explicit = true;
    symptom.printed_at = shown_error->at;
  }

  // With no error of a known form, the last few lines are all there is.
  void read_plain(const Findings& findings, const Ending& ending, Symptom& symptom) const {
    const bool chose_to_fail = !ending.was_told && ending.exit_code.value_or(0) != 0;
    const Line* best = nullptr;
    std::array<std::size_t, 2> seen{};
    for (auto next = findings.ordinary.rbegin(); next != findings.ordinary.rend(); ++next) {
      const Line* line = *next;
      if (ending.at - line->at > kSurvival || findings.ordinary.back()->at - line->at >= kWentOn)
        break;
      if (++seen[line->is_stderr ? 1 : 0] > kLastLines) continue;
      if (ending.was_told && line->at >= ending.at && says_interrupted(line->text)) continue;
      if (victim(line->text) != Victim::no || says_out_of_memory(line->text) ||
          sounds_like_error(line->text)) {
        best = line;
        break;
      }
      if (best == nullptr && chose_to_fail && line->is_stderr) best = line;
    }
    if (best == nullptr) return;
    symptom.message = shown(trim(best->text), kLongestMessage);
    symptom.printed_at = best->at;
    symptom.victim = victim(best->text);
    symptom.out_of_memory = says_out_of_memory(best->text);
  }

 private:
  std::deque<RE2> patterns_;
};

Diagnoser::Diagnoser(const std::vector<std::string>& victim_patterns)
    : patterns_(std::make_shared<Patterns>(victim_patterns)) {}

Symptom Diagnoser::diagnose(const Ending& ending) const {
  Symptom symptom;
  const std::vector<Line> lines = split_lines(ending.output);
  for (const Line& line : std::span{lines}.last(std::min(lines.size(), kLastLines))) {
    symptom.last_lines.push_back(shown(line.text, kLongestShownLine));
  }

  const Findings findings = find_errors(lines);
  const std::span<const Error> printed = fatal_chain(findings, ending);
  const std::vector<Error> recorded = read_error_file(ending.error_file);
  if (!recorded.empty() && !(ending.was_told && says_interrupted(recorded.back().message))) {
    patterns_->read_chain(recorded, symptom);
    if (!printed.empty()) symptom.printed_at = printed.back().at;
    if (symptom.printed_at == WallTime{}) symptom.printed_at.reset();
  } else if (!printed.empty()) {
    patterns_->read_chain(printed, symptom);
  } else if (lost_loader_to_stop(findings, ending)) {
    patterns_->read_chain(std::span{findings.errors}.last(1), symptom);
  } else {
    patterns_->read_plain(findings, ending, symptom);
  }

  const bool broke_pipe = ending.signal == SIGPIPE || ending.exit_code == 128 + SIGPIPE;
  if (broke_pipe && !symptom.is_explicit) symptom.victim = Victim::cut_off;
  if (symptom.out_of_memory) symptom.victim = Victim::no;
  return symptom;
}

Symptom Diagnoser::diagnose_reported(std::string_view message) const {
  const std::string text{trim(message).substr(0, 8 << 10)};
  std::string line = text;
  std::ranges::replace_if(
      line, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  Symptom symptom{.message = shown(line, kLongestMessage), .is_explicit = true};
  symptom.out_of_memory = says_out_of_memory(text);
  if (!symptom.out_of_memory) symptom.victim = patterns_->victim(text);
  return symptom;
}

std::optional<std::string> pattern_error(const std::string& pattern) {
  const RE2 compiled{pattern, quiet()};
  if (!compiled.ok()) return compiled.error();
  if (RE2::PartialMatch("", compiled))
    return "it matches an empty line, and so would make every error a victim's";
  return std::nullopt;
}

}  // namespace tether::diagnosis
