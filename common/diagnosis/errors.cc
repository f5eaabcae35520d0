#include "common/diagnosis/errors.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include <fmt/format.h>
#include "common/diagnosis/patterns.h"
#include "common/diagnosis/wording.h"

namespace tether::diagnosis {
namespace {

using namespace std::literals;

constexpr std::string_view kWatchdogEnded = "watchdog thread terminated with exception: ";
constexpr std::size_t kMostDetails = 4096;
// The lines of one message are written together.
constexpr Duration kOneWrite = 20ms;
// Where lines have no times, a message is taken to have at most so many more.
constexpr std::size_t kMostUntimedDetails = 6;

bool is_indented(std::string_view text) { return text.starts_with(' ') || text.starts_with('\t'); }

struct PythonFrame {
  std::string path;
  std::string line;
  std::string function;

  bool is_library() const { return is_python_library(path); }
  bool loads_data() const {
    return function == "__getitem__" || contains(path, "torch/utils/data/");
  }
};

std::optional<PythonFrame> python_frame(std::string_view text) {
  static const LazyRE2 kFrame{R"re(^[ |]+File "(.*)", line (\d+)(?:,? in (.*))?)re", RE2::Latin1};
  PythonFrame frame;
  if (!contains(text, "File \"") ||
      !matches(text, kFrame, &frame.path, &frame.line, &frame.function))
    return {};
  return frame;
}

// Goes through the lines of one stream. Each form takes its lines and returns true, or takes none.
class Scanner {
 public:
  Scanner(Lines lines, Findings& findings) : lines_(std::move(lines)), findings_(findings) {}

  void scan() {
    while (!done()) {
      if (python() || fault_handler() || cpp() || watchdog() || rust() || go() || java_or_node() ||
          one_line() || noise())
        continue;
      findings_.ordinary.push_back(lines_[next_++]);
    }
  }

 private:
  bool done() const { return next_ >= lines_.size(); }
  std::string_view peek(std::size_t ahead = 0) const {
    return next_ + ahead < lines_.size() ? std::string_view{lines_[next_ + ahead]->text} : "";
  }
  std::string_view take() { return done() ? "" : std::string_view{lines_[next_++]->text}; }
  bool may_continue_message() const {
    return !done() && !lines_[next_]->follows_gap && !starts_something(peek()) &&
           lines_[next_]->tag == lines_[next_ - 1]->tag;
  }

  void skip_indented() {
    while (is_indented(peek())) ++next_;
  }

  static void add_detail(Error& error, std::string_view text) {
    if (error.details.size() < kMostDetails) error.details.append(trim(text)).push_back('\n');
  }

  // Takes the further lines of a message.
  void take_details(Error& error) {
    take_rest_after_colon(error.message);
    for (std::size_t count = 0; may_continue_message(); ++count) {
      const WallTime at = lines_[next_]->at;
      if (at == WallTime{} ? count == kMostUntimedDetails : at - lines_[next_ - 1]->at > kOneWrite)
        break;
      add_detail(error, take());
    }
  }

  // "Error(s) in loading state_dict for Net:" says what is wrong only in its next line.
  void take_rest_after_colon(std::string& message) {
    for (int count = 0; count < 4 && message.ends_with(':') && may_continue_message(); ++count) {
      const std::string_view text = trim(take());
      if (text.find_first_not_of("=-*_") != std::string_view::npos)
        message.append(" ").append(text);
    }
  }

  static bool starts_something(std::string_view text) {
    static const LazyRE2 kStart{
        R"(Traceback \(most recent|^During handling of|^The above exception|^Exception (?:ignored|in thread))"
        R"(|Fatal Python error|^terminate called|^thread '|^panic: |ProcessGroupNCCL\.cpp:\d+\] )"
        R"(|^[\w.]+(?:Error|Exception): |^-- Process \d+ terminated)",
        RE2::Latin1};
    return matches(text, kStart) || is_warning(text);
  }

  bool add(Error error) {
    error.last_line = lines_[next_ - 1];
    error.at = error.last_line->at;
    findings_.errors.push_back(std::move(error));
    return true;
  }

  bool python() {
    const std::string_view text = peek();
    if (text.starts_with("During handling of the above exception") ||
        text.starts_with("The above exception was the direct")) {
      link_ = take().starts_with('D') ? Error::Link::while_handling : Error::Link::wraps;
      return true;
    }
    if (text.starts_with("Exception ignored ") || text.starts_with("Error in atexit")) {
      ++next_;
      origin_ = Origin::ignored;
      return true;
    }
    if ((text.starts_with("Exception in thread ") || text.starts_with("Process ")) &&
        peek(1).starts_with("Traceback (")) {
      ++next_;
      origin_ = Origin::other_thread;
      return true;
    }
    // A syntax error has no heading, and that of a long traceback may have been cut off.
    if (text.ends_with("Traceback (most recent call last):")) {
      ++next_;
    } else if (!python_frame(text)) {
      return false;
    }
    Error error{.link = std::exchange(link_, Error::Link::none)};
    if (error.link == Error::Link::none) chain_origin_ = origin_;
    if (text.starts_with("Original Traceback")) replace_wrapper(error);
    return traceback(std::move(error), contains(text, "Exception Group Traceback"));
  }

  // PyTorch raises a worker's error again as "KeyError: Caught KeyError in DataLoader worker
  // process 0.", with the worker's traceback in the message.
  void replace_wrapper(Error& error) {
    if (findings_.errors.empty() || !contains(findings_.errors.back().message, "Caught ")) return;
    const Error& wrapper = findings_.errors.back();
    error.link = wrapper.link;
    error.reaches_top = wrapper.reaches_top;
    error.is_from_dataset = contains(wrapper.message, "DataLoader");
    findings_.errors.pop_back();
  }

  bool traceback(Error error, bool is_group) {
    origin_ = Origin::main;
    bool has_own_frame = false;
    while (is_indented(peek())) {
      const std::string_view text = take();
      if (const std::optional<PythonFrame> frame = python_frame(text)) {
        error.reaches_top |= frame->function == "<module>";
        if (!frame->is_library() || !has_own_frame)
          error.place = place_at(frame->function, frame->path, frame->line);
        has_own_frame |= !frame->is_library();
        if (frame->loads_data()) error.is_from_dataset = true;
        if (contains(frame->path, "torch/distributed/")) error.is_from_dataset = false;
      } else if (is_group) {
        read_group_line(text, error);
      }
    }
    if (!is_group) {
      static const LazyRE2 kException{R"(^[A-Za-z_][\w.<>]*(?:$|:))", RE2::Latin1};
      // Another thread may have written into the middle of it.
      if (!matches(peek(), kException)) return true;
      error.message = trim(take());
      take_details(error);
    }
    error.is_secondary = chain_origin_ == Origin::other_thread;
    error.is_final = lines_[next_ - 1]->tag.has_value();
    error.may_be_caught = !error.is_final && !error.reaches_top;
    return chain_origin_ == Origin::ignored || error.message.empty() || add(std::move(error));
  }

  // An ExceptionGroup stands for the first exception in it.
  static void read_group_line(std::string_view text, Error& error) {
    static const LazyRE2 kMember{R"(^ +\| ([A-Za-z_][\w.]*(?:$|: .*)))", RE2::Latin1};
    std::string message;
    if (!matches(text, kMember, &message)) return;
    if (error.message.empty() || contains(error.message, "ExceptionGroup: "))
      error.message = message;
  }

  bool fault_handler() {
    const std::size_t start = peek().find("Fatal Python error: ");
    if (start == std::string_view::npos) return false;
    Error error{.message = std::string{take().substr(start)}, .is_secondary = true};
    bool is_current = false;
    bool has_own_frame = false;
    static const LazyRE2 kPart{
        R"(^(?:\s|Thread 0x|Current thread|Stack \(most|Python runtime state|Extension modules))",
        RE2::Latin1};
    while (matches(peek(), kPart)) {
      const std::string_view text = take();
      if (!is_indented(text)) is_current = text.starts_with("Current thread");
      const std::optional<PythonFrame> frame = python_frame(text);
      if (!frame || !is_current || has_own_frame) continue;
      has_own_frame = !frame->is_library();
      if (has_own_frame || error.place.empty())
        error.place = place_at(frame->function, frame->path, frame->line);
    }
    return add(std::move(error));
  }

  bool cpp() {
    if (!contains(peek(), "terminat")) return false;
    static const LazyRE2 kGnu{R"(terminate called after throwing an instance of '(.*)')",
                              RE2::Latin1};
    static const LazyRE2 kLlvm{R"(terminating (?:with|due to) uncaught exception of type (.*))",
                               RE2::Latin1};
    Error error;
    if (peek().starts_with("terminate called without") ||
        peek().starts_with("terminate called recursively")) {
      return add({.message = std::string{take()}, .is_secondary = true});
    }
    if (!matches(peek(), kGnu, &error.message) && !matches(peek(), kLlvm, &error.message))
      return false;
    ++next_;
    if (constexpr std::string_view kWhat = "what():"; trim(peek()).starts_with(kWhat)) {
      const std::string_view what = trim(trim(take()).substr(kWhat.size()));
      if (contains(what, kWatchdogEnded)) return from_watchdog(what);
      if (what != error.message) error.message.append(": ").append(what);
    }
    take_details(error);
    return add(std::move(error));
  }

  // PyTorch's NCCL watchdog logs these, and aborts the process up to minutes later.
  bool watchdog() {
    if (!contains(peek(), "ProcessGroupNCCL.cpp:")) return false;
    static const LazyRE2 kForms{
        R"((Watchdog caught collective .*|watchdog thread terminated with .*|found async exception .*)"
        R"(|ProcessGroupNCCL's watchdog got stuck.*?|Heartbeat monitor timed out.*)"
        R"(|Received a (?:dump|global timeout|timeout) signal.*?)(?: and (?:we )?will .*|\. This typically .*)?$)",
        RE2::Latin1};
    std::string message;
    if (!matches(peek(), kForms, &message)) return false;
    ++next_;
    return from_watchdog(message);
  }

  bool from_watchdog(std::string_view text) {
    for (const std::string_view opening : {kWatchdogEnded, "checking for NCCL errors: "sv}) {
      if (contains(text, opening)) text.remove_prefix(text.find(opening) + opening.size());
    }
    Error error{.message = std::string{trim(text)}, .is_secondary = true, .is_final = true};
    take_details(error);
    return add(std::move(error));
  }

  bool rust() {
    if (!contains(peek(), " panicked at ")) return false;
    static const LazyRE2 kOld{R"(thread '.*panicked at '(.*)', (\S+):(\d+):\d+$)", RE2::Latin1};
    static const LazyRE2 kNew{R"(thread '.*panicked at (.+):(\d+):\d+:$)", RE2::Latin1};
    std::string what;
    std::string path;
    std::string line;
    if (matches(peek(), kOld, &what, &path, &line)) {
      ++next_;
    } else if (matches(peek(), kNew, &path, &line)) {
      ++next_;
      what = trim(take());
    } else {
      return false;
    }
    Error error{.message = "panic: " + what, .place = place_at("", path, line)};
    // What is left of another thread's panic.
    error.is_secondary = contains(what, "Any { .. }") || contains(what, "PoisonError") ||
                         contains(what, "a scoped thread panicked");
    while (is_indented(peek()) || peek().starts_with("note: ") || peek() == "stack backtrace:")
      ++next_;
    return add(std::move(error));
  }

  bool go() {
    if (!peek().starts_with("panic: ") && !peek().starts_with("fatal error: ")) return false;
    Error error{.message = std::string{take()}};
    static const LazyRE2 kPart{
        R"(^(?:\s|goroutine \d|\[signal |runtime stack:|created by |exit status \d|[\w./*()\[\]-]+\(.*\)$))",
        RE2::Latin1};
    static const LazyRE2 kFile{R"(^\t(\S+\.go):(\d+))", RE2::Latin1};
    while (matches(peek(), kPart)) {
      std::string path;
      std::string line;
      if (matches(take(), kFile, &path, &line) && error.place.empty() &&
          !contains(path, "/runtime/")) {
        error.place = place_at("", path, line);
      }
    }
    return add(std::move(error));
  }

  // Both print the message, and then frames that begin with "at".
  bool java_or_node() {
    static const LazyRE2 kHeading{
        R"re(^(?:Exception in thread "(.*?)" |Uncaught )?((?:[\w$]+\.)*[\w$]*(?:Error|Exception|Throwable)\b(?:$|:.*| \[.*)))re",
        RE2::Latin1};
    static const LazyRE2 kThread{R"re(^Exception in thread "(.*?)" (.*))re", RE2::Latin1};
    const std::string_view text = peek();
    if (!contains(text, "Error") && !contains(text, "Exception") && !contains(text, "Throwable"))
      return false;
    Error error;
    std::string thread;
    if (!matches(text, kHeading, &thread, &error.message) &&
        !matches(text, kThread, &thread, &error.message))
      return false;
    ++next_;
    error.is_secondary = !thread.empty() && thread != "main";
    error.may_be_caught = thread != "main";
    error.message = std::string{trim(error.message)};
    if (!trim(peek()).starts_with("at ")) take_rest_after_colon(error.message);
    std::string first_cause;
    static const LazyRE2 kFrame{R"(^\s+at (?:.*[( ])?([^( ]+?):(\d+)(?::\d+)?\)?(?: \{)?$)",
                                RE2::Latin1};
    while (is_indented(peek()) || peek().starts_with("Caused by:") || peek() == "}" ||
           peek().starts_with("Node.js v")) {
      const std::string_view part = take();
      std::string path;
      std::string line;
      if (part.starts_with("Caused by: ")) first_cause = part.substr(part.find(':') + 2);
      if (!trim(part).starts_with("at ")) {
        add_detail(error, part);
      } else if (error.place.empty() && !contains(part, "node:") && !contains(part, "java.base/") &&
                 matches(part, kFrame, &path, &line)) {
        error.place = place_at("", path, line);
      }
    }
    if (!first_cause.empty() && !contains(error.message, first_cause))
      error.message += ", caused by " + first_cause;
    return add(std::move(error));
  }

  // Assertions, sanitizers, allocators and MPI.
  bool one_line() {
    static const LazyRE2 kForms{
        R"(: Assertion .* failed\.$|^SUMMARY: \w+Sanitizer|^memory allocation of \d+ bytes failed|^FATAL ERROR: )"
        R"(|^fatal runtime error: |^\*\*\* .* \*\*\*: terminated|Fatal error in P?MPI_|\*\*\* MPI_ERR_|^\[?F\d{3,4} \d\d:)"
        R"(|^(?:\d[\d :.-]*: )?F \S+:\d+\] )",
        RE2::Latin1};
    if (!matches(peek(), kForms)) return false;
    Error error{.message = std::string{trim(take())}};
    take_details(error);
    return add(std::move(error));
  }

  bool noise() {
    // A shell adds these when its child dies.
    static const LazyRE2 kShell{R"(^(?:Aborted|Killed|Terminated)(?: \(core dumped\))?$)",
                                RE2::Latin1};
    // PyTorch follows even a warning with its native frames. NCCL and Open MPI log as they shut
    // down.
    static const LazyRE2 kLibrary{
        R"(^frame #|^Exception raised from |^#\d+ \S+ from |ProcessGroupNCCL\.cpp:\d+\] | NCCL INFO )"
        R"(|ORTE_ERROR_LOG|PMIX ERROR|^\[\S+:\d+\] (?:\*\*\* (?:Process|End)|Signal|Failing at|\[ ?\d+\] ))",
        RE2::Latin1};
    if (!matches(peek(), kLibrary) && !is_warning(peek()) && !matches(peek(), kShell)) return false;
    ++next_;
    skip_indented();
    return true;
  }

  enum class Origin { main, other_thread, ignored };

  Lines lines_;
  Findings& findings_;
  std::size_t next_ = 0;
  // What the lines before a Python traceback have said about it, and about the chain it is in.
  Error::Link link_ = Error::Link::none;
  Origin origin_ = Origin::main;
  Origin chain_origin_ = Origin::main;
};

}  // namespace

std::string place_at(std::string_view function, std::string_view path, std::string_view line) {
  const std::string file = fmt::format("{}:{}", path.substr(path.rfind('/') + 1), line);
  return function.empty() ? file : fmt::format("{} ({})", function, file);
}

bool is_python_library(std::string_view path) {
  return contains(path, "/lib/python") || contains(path, "-packages/") ||
         path.starts_with("<frozen");
}

Findings find_errors(const Lines& lines) {
  Findings findings;
  for (const bool is_stderr : {false, true}) {
    Lines stream;
    for (const Line* line : lines) {
      if (line->is_stderr == is_stderr) stream.push_back(line);
    }
    Scanner{std::move(stream), findings}.scan();
  }
  std::ranges::stable_sort(findings.errors, {},
                           [](const Error& error) { return error.last_line->number; });
  std::ranges::stable_sort(findings.ordinary, {}, &Line::number);
  return findings;
}

}  // namespace tether::diagnosis
