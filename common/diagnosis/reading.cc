#include "common/diagnosis/reading.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/diagnosis/counters.h"
#include "common/diagnosis/wording.h"
#include "common/text.h"

namespace tether::diagnosis {
namespace {

constexpr std::size_t kLongestChain = 16;
constexpr std::size_t kLongestWrapper = 400;
// A driver's report explains a failure only if no more work than this was done after it.
constexpr std::uint64_t kStepsAfterHardwareFault = 20;
constexpr Duration kTimeAfterHardwareFault = std::chrono::minutes{1};

// gloo begins with the path of its source file, which would push the rest off the screen.
std::string without_build_path(std::string message) {
  const std::size_t start = message.find(": [/");
  const std::size_t end =
      message.find_first_of("] ", start == std::string::npos ? start : start + 2);
  if (end == std::string::npos || message.rfind(".cc:", end) - start > end - start) return message;
  return message.erase(start + 3, message.rfind('/', end) - start - 2);
}

// Programs raise and catch these all the time.
bool is_routine(const Error& error) {
  static constexpr auto kTypes = std::to_array<std::string_view>(
      {"KeyError", "IndexError", "AttributeError", "StopIteration", "BlockingIOError",
       "FileNotFoundError", "ImportError", "ModuleNotFoundError", "TimeoutError", "queue.Empty",
       "_queue.Empty", "SystemExit", "GeneratorExit"});
  return std::ranges::any_of(kTypes, [&](auto type) { return error.message.starts_with(type); });
}

bool is_about_dead_worker(const Error& error) {
  return contains(error.message, "DataLoader worker (pid");
}

// PyTorch raises this error in its handler of SIGCHLD, at whatever line the program has reached.
void explain_dead_worker(Symptom& symptom) {
  symptom.place.clear();
  symptom.victim = Victim::no;
  symptom.evidence.emplace_back(
      "a DataLoader worker died; the traceback shows only where its parent was at that moment");
  if (contains(symptom.message, "signal: Killed")) {
    symptom.evidence.emplace_back("a worker that gets SIGKILL has most often run out of memory");
  } else if (contains(symptom.message, "signal: Bus error")) {
    symptom.evidence.emplace_back("a worker that gets SIGBUS has most often filled /dev/shm");
  }
}

// Adds the error with which the chain began, unless that would say nothing new.
void add_first_error(const Error& first, const Error& last, Symptom& symptom) {
  const std::size_t colon = first.message.find(": ");
  const bool says_little = colon == std::string::npos && is_routine(first);
  if (says_little || contains(last.message, first.message)) return;
  symptom.message =
      fmt::format("{}, caused by {}", common::shorten(symptom.message, kLongestWrapper),
                  without_build_path(first.message));
  if (!first.place.empty() && first.place != last.place && !is_about_dead_worker(first)) {
    symptom.evidence.push_back(as_line(
        fmt::format("the {} was raised at {}", first.message.substr(0, colon), first.place)));
  }
}

}  // namespace

VictimTest::VictimTest(const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) patterns_.emplace_back(pattern);
}

Victim VictimTest::of(const std::string& text) const {
  if (const Victim known = victim_wording(text); known != Victim::no) return known;
  const bool has_match = std::ranges::any_of(
      patterns_, [&](const RE2& pattern) { return RE2::PartialMatch(text, pattern); });
  return has_match ? Victim::cut_off : Victim::no;
}

Victim VictimTest::of(const Error& error) const {
  if (error.is_from_dataset) return Victim::no;
  const Victim first = of(error.message);
  return first != Victim::no || error.details.empty() ? first : of(error.details);
}

std::span<const Error> fatal_chain(std::span<const Error> errors, const ErrorTest& is_ignored,
                                   const ErrorTest& is_survived) {
  std::size_t end = 0;
  for (std::size_t i = errors.size(); i > 0; --i) {
    const Error& error = errors[i - 1];
    if (is_ignored(error)) continue;
    if (is_survived(error)) break;
    // What a watchdog reports is not outweighed by an error that the program may have dealt with.
    if (end != 0 && errors[end - 1].is_final && error.may_be_caught) break;
    // Of several secondary errors, the first is the nearest to the cause.
    if (end == 0 || !error.is_secondary || errors[i].link == Error::Link::none) end = i;
    if (!error.is_secondary) break;
  }
  if (end == 0) return {};
  std::size_t begin = end - 1;
  while (begin > 0 && errors[begin].link != Error::Link::none) --begin;
  return errors.subspan(begin, end - begin);
}

void read_chain(std::span<const Error> chain, const VictimTest& victims, Symptom& symptom) {
  chain = chain.last(std::min(chain.size(), kLongestChain));
  for (const Error& error : chain) {
    symptom.out_of_memory |= says_out_of_memory(error.message);
    symptom.host_fault |= says_hardware_fault(error.message) || says_hardware_fault(error.details);
    if (symptom.victim == Victim::no) symptom.victim = victims.of(error);
  }
  if (chain.back().is_from_dataset) symptom.victim = Victim::no;
  // A task that lost its peers while it cleaned up after an error of its own is no victim.
  if (symptom.victim != Victim::no && chain.size() > 1 &&
      chain[1].link == Error::Link::while_handling && victims.of(chain[0]) == Victim::no &&
      !is_routine(chain[0])) {
    chain = chain.first(1);
    symptom.victim = Victim::no;
  }
  const Error& last = chain.back();
  symptom.message = without_build_path(last.message);
  if (chain.size() > 1) add_first_error(chain.front(), last, symptom);
  symptom.message = as_message(symptom.message);
  symptom.place = as_line(last.place);
  symptom.is_explicit = true;
  symptom.printed_at = last.at;
  if (std::ranges::any_of(chain, is_about_dead_worker)) explain_dead_worker(symptom);
  if (symptom.out_of_memory || symptom.host_fault) symptom.victim = Victim::no;
}

void read_plain_line(const Line& line, const Line* next, const VictimTest& victims,
                     Symptom& symptom) {
  std::string text{trim(line.text)};
  if (text.ends_with(':') && next != nullptr && next->is_stderr == line.is_stderr)
    text.append(" ").append(trim(next->text));
  symptom.message = as_message(text);
  symptom.printed_at = line.at;
  symptom.out_of_memory = says_out_of_memory(text);
  if (!symptom.out_of_memory) symptom.victim = victims.of(text);
}

void read_surroundings(const Lines& lines, Symptom& symptom) {
  Counters counters = read_counters(lines);
  symptom.collectives = std::move(counters.collectives);
  if (symptom.place.empty() && !symptom.collectives.empty()) symptom.place = counters.place;
  if (!counters.dump.empty()) {
    symptom.evidence.push_back(
        fmt::format("PyTorch's flight recorder wrote {}, which torchfrtrace reads", counters.dump));
  }
  for (auto next = lines.rbegin(); next != lines.rend() && !symptom.host_fault; ++next) {
    const Line& line = **next;
    if (lines.back()->at - line.at > kTimeAfterHardwareFault ||
        (lines.back()->file == line.file &&
         lines.back()->steps - line.steps > kStepsAfterHardwareFault)) {
      break;
    }
    if (!says_hardware_fault(line.text)) continue;
    symptom.host_fault = true;
    symptom.victim = Victim::no;
    if (symptom.message.empty()) {
      symptom.message = as_message(trim(line.text));
    } else if (!contains(line.text, symptom.message)) {
      symptom.evidence.push_back("it also printed: " + as_line(trim(line.text)));
    }
  }
  if (symptom.host_fault) {
    symptom.evidence.insert(symptom.evidence.begin(),
                            "this is a fault of the host's hardware, and not of the program");
  }
}

}  // namespace tether::diagnosis
