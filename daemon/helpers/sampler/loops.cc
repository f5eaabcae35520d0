#include "daemon/helpers/sampler/loops.h"

#include <re2/re2.h>

#include <algorithm>
#include <set>
#include <sstream>

namespace tether::sampler {
namespace {

using core::Loop;
using Names = std::set<std::string>;

constexpr std::size_t kBlank = std::string::npos;

std::size_t indent_of(const std::string& line) { return line.find_first_not_of(" \t\r"); }

bool has(const std::string& text, const RE2& pattern) { return RE2::PartialMatch(text, pattern); }

// What the pattern's group matches, at each place.
Names all_of(const std::string& text, const RE2& pattern) {
  Names found;
  re2::StringPiece rest{text};
  for (std::string name; RE2::FindAndConsume(&rest, pattern, &name);) found.insert(name);
  return found;
}

bool share_a_name(const Names& a, const Names& b) {
  return std::ranges::any_of(a, [&](const std::string& name) { return b.contains(name); });
}

// Blanks out comments and strings, and keeps the line ends.
std::string code_of(std::string text, bool is_python) {
  static const RE2 kPython{
      R"((?s)(""".*?"""|'''.*?'''|#[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'))", RE2::Latin1};
  static const RE2 kC{R"((?s)(/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'))",
                      RE2::Latin1};
  re2::StringPiece rest{text};
  for (re2::StringPiece found; RE2::FindAndConsume(&rest, is_python ? kPython : kC, &found);) {
    const auto begin = text.begin() + (found.data() - text.data());
    std::replace_if(
        begin, begin + static_cast<std::ptrdiff_t>(found.size()), [](char c) { return c != '\n'; },
        ' ');
  }
  return text;
}

// What the text of a loop shows.
struct Parts {
  std::string head;
  std::string body;
  std::string tests;  // The head, and the conditions under which it is left from inside.
  bool has_exit = false;
  Names assigned;
  Names counted;  // Those that each round moves on by a step.
  Names calls;    // In the body, outside those conditions.
};

Parts parts_of(std::string head, const std::vector<std::string>& body) {
  static const RE2 kExit{R"(\b(break|return|raise|yield|goto|throw|_?exit)\b)"};
  static const RE2 kCondition{R"(^[\s}]*(if|elif|else if)\b)"};
  static const RE2 kAssigned{R"((\w+)\s*(?:\[[^\]]*\]\s*)?(?:[-+*/%|&^:]|//|<<|>>)?=[^=])"};
  static const RE2 kUnpacked{R"((\w+)\s*,[\w\s,]*=[^=])"};
  static const RE2 kCounted{R"((\w+)(?:\s*(?:[-+]=|\+\+|--)|\.(?:pop\w*|append)\())"};
  static const RE2 kCountedBefore{R"((?:\+\+|--)(\w+))"};
  static const RE2 kCall{R"((\w+)\s*\()"};
  Parts parts{.head = std::move(head)};
  for (const std::string& line : body) parts.body += line + '\n';
  parts.has_exit = has(parts.body, kExit);
  parts.tests = parts.head;
  std::string rest;
  for (const std::string& line : body) {
    (parts.has_exit && has(line, kCondition) ? parts.tests : rest) += line + '\n';
  }
  const std::string all = parts.head + '\n' + parts.body;
  parts.counted = all_of(all, kCounted);
  parts.counted.merge(all_of(all, kCountedBefore));
  parts.assigned = all_of(all, kAssigned);
  parts.assigned.merge(all_of(all, kUnpacked));
  parts.assigned.insert(parts.counted.begin(), parts.counted.end());
  parts.calls = all_of(rest, kCall);
  return parts;
}

// Whether the body calls anything that does more than sleep, log or read a clock.
bool calls_for_work(const Parts& parts) {
  static const RE2 kIdle{
      "(?i)u?sleep|nanosleep|sleep_for|sched_yield|yield|pause|_mm_pause|wait|f?print\\w*|f?puts|"
      "f?flush|log\\w*|debug|info|warn\\w*|error|format|str|time|monotonic|perf_counter|now|"
      "clock_gettime|MPI_Wtime|if|while|sizeof|volatile|asm|__asm__"};
  return !std::ranges::all_of(parts.calls,
                              [](const std::string& name) { return RE2::FullMatch(name, kIdle); });
}

FoundLoop kind_of(const Parts& parts) {
  static const RE2 kEndless{
      R"(while\s*\(?\s*(True|true|1)\s*\)?\s*(:|\{|;|$)|while\s*\((true|1)\)|for\s*\(\s*;\s*;|\b(count|cycle)\()"};
  static const RE2 kStep{
      R"((?i)(backward|\bstep|all_?reduce|all_?gather|broadcast|bcast|barrier)\w*\s*\()"};
  static const RE2 kSleep{R"((sleep\w*|\bwait)\s*\()"};
  static const RE2 kClock{R"((?i)(time|monotonic|perf_counter|now|clock)\w*\s*\()"};
  static const RE2 kCompound{R"(\b(and|or|not)\b|&&|\|\||![^=])"};
  static const RE2 kFor{R"(^\s*(async\s+)?for\b)"};
  static const RE2 kName{R"(([A-Za-z_]\w*))"};
  const bool sleeps = has(parts.body, kSleep);
  const bool is_endless = has(parts.head, kEndless);
  if (has(parts.body, kStep)) return {Loop::works};
  if (is_endless && !parts.has_exit) {
    if (sleeps) return {Loop::polls};
    return calls_for_work(parts) ? FoundLoop{Loop::polls, 0, true} : FoundLoop{Loop::spins};
  }
  const bool only_idles = !calls_for_work(parts);
  // To count such rounds is to count tries, or to sleep for long in small steps.
  if (sleeps && (only_idles || parts.has_exit)) return {Loop::polls};
  if (has(parts.head, kFor) && !is_endless) return {Loop::works};
  const Names tested = all_of(parts.tests, kName);
  const bool has_one_test = !parts.has_exit && !has(parts.head, kCompound);
  const bool is_timed = has(parts.head, kClock) && (!only_idles || !parts.assigned.empty());
  if (has_one_test && (is_timed || share_a_name(parts.counted, tested))) return {Loop::works};
  const bool could_end_itself = share_a_name(parts.assigned, tested) || !only_idles ||
                                (has(parts.tests, kClock) && !parts.assigned.empty());
  return {could_end_itself ? Loop::polls : Loop::spins};
}

}  // namespace

Source::Source(const std::string& text, bool is_python) : is_python_(is_python) {
  std::istringstream code{code_of(text, is_python)};
  for (std::string line; std::getline(code, line);) lines_.push_back(std::move(line));
}

FoundLoop Source::loop_around(std::size_t line) const {
  static const RE2 kHead{R"(^\s*(async\s+)?(while|for|do)\b)"};
  static const RE2 kEndOfDo{R"(^\s*\}\s*while\b)"};
  static const RE2 kFunction{R"(^\s*(async\s+)?(def|class)\b)"};
  static const RE2 kBrace{R"(^\s*[{}]\s*$)"};
  if (line == 0 || line > lines_.size()) return {Loop::unknown};
  FoundLoop found;
  std::size_t depth = kBlank;  // The line is inside whatever begins left of this.
  for (std::size_t at = line; at-- > 0 && depth > 0;) {
    const std::string& text = lines_[at];
    const std::size_t indent = indent_of(text);
    if (indent >= depth) continue;
    if (has(text, kHead)) {
      const FoundLoop loop = classify(at);
      if (found.line == 0 || (found.kind != Loop::spins && loop.is_endless)) found = loop;
    }
    if (is_python_ && has(text, kFunction)) break;
    // A brace on a line of its own stands as far left as the head that it belongs to.
    depth = has(text, kBrace) || has(text, kEndOfDo) ? indent + 1 : indent;
  }
  return found;
}

FoundLoop Source::classify(std::size_t head) const {
  static const RE2 kPythonHead{R"(^((?:[^:\[]|:=|\[[^\]]*\])*:)([^=].*|)$)"};
  static const RE2 kCHead{R"(^([^(]*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))(.*)$)"};
  static const RE2 kBrace{R"(^\s*\{\s*$)"};
  static const RE2 kDo{R"(^\s*do\b)"};
  std::string first = lines_[head];
  std::vector<std::string> body(1);
  if (std::string part;
      RE2::FullMatch(first, is_python_ ? kPythonHead : kCHead, &part, body.data()))
    first = part;
  const std::size_t indent = indent_of(lines_[head]);
  std::size_t at = head + 1;
  for (; at < lines_.size() && (indent_of(lines_[at]) > indent || has(lines_[at], kBrace)); ++at) {
    body.push_back(lines_[at]);
  }
  if (has(first, kDo) && at < lines_.size()) first = lines_[at];
  FoundLoop found = kind_of(parts_of(std::move(first), body));
  found.line = head + 1;
  return found;
}

}  // namespace tether::sampler
