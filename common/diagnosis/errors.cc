#include "common/diagnosis/errors.h"

#include <re2/re2.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include <fmt/format.h>
#include "common/diagnosis/wording.h"

namespace tether::diagnosis {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostDetails = 4096;
// The lines of one message are written together.
constexpr Duration kOneWrite = 20ms;

template <typename... Captures>
bool matches(std::string_view text, const LazyRE2& pattern, Captures*... captures) {
  return RE2::PartialMatch({text.data(), text.size()}, *pattern, captures...);
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool is_indented(std::string_view text) { return text.starts_with(' ') || text.starts_with('\t'); }

std::string place(std::string_view function, std::string_view path, std::string_view line) {
  const std::string file = fmt::format("{}:{}", path.substr(path.rfind('/') + 1), line);
  return function.empty() ? file : fmt::format("{} ({})", function, file);
}

struct PythonFrame {
  std::string path;
  std::string line;
  std::string function;

  bool is_library() const { return contains(path, "/lib/python") || path.starts_with("<frozen"); }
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
  Scanner(std::vector<const Line*> lines, Findings& findings)
      : lines_(std::move(lines)), findings_(findings) {}

  void scan() {
    while (!done()) {
      if (python() || fault_handler() || cpp() || rust() || go() || java_or_node() || one_line() ||
          noise())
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
  bool follows_at_once() const {
    return !done() && lines_[next_]->at - lines_[next_ - 1]->at <= kOneWrite;
  }

  void skip_indented() {
    while (is_indented(peek())) ++next_;
  }

  static void add_detail(Error& error, std::string_view text) {
    if (error.details.size() < kMostDetails) error.details.append(trim(text)).push_back('\n');
  }

  // Takes the further lines of a message.
  void take_details(Error& error) {
    while (follows_at_once() && !starts_something(peek())) add_detail(error, take());
  }

  static bool starts_something(std::string_view text) {
    static const LazyRE2 kStart{
        R"(Traceback \(most recent|^During handling of|^The above exception|^Exception (?:ignored|in thread))"
        R"(|^Fatal Python error|^terminate called|^thread '|^panic: )",
        RE2::Latin1};
    return matches(text, kStart) || is_warning(text);
  }

  bool add(Error error) {
    error.at = lines_[next_ - 1]->at;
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
    return traceback(contains(text, "Exception Group Traceback"));
  }

  bool traceback(bool is_group) {
    Error error{.link = std::exchange(link_, Error::Link::none)};
    if (error.link == Error::Link::none) chain_origin_ = origin_;
    origin_ = Origin::main;
    bool has_own_frame = false;
    while (is_indented(peek())) {
      const std::string_view text = take();
      if (const std::optional<PythonFrame> frame = python_frame(text)) {
        error.reaches_top |= frame->function == "<module>";
        if (!frame->is_library() || !has_own_frame)
          error.place = place(frame->function, frame->path, frame->line);
        has_own_frame |= !frame->is_library();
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
        error.place = place(frame->function, frame->path, frame->line);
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
      if (what != error.message) error.message.append(": ").append(what);
    }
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
    Error error{.message = "panic: " + what, .place = place("", path, line)};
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
        error.place = place("", path, line);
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
    static const LazyRE2 kFrame{R"(^\s+at (?:.*[( ])?([^( ]+?):(\d+)(?::\d+)?\)?(?: \{)?$)",
                                RE2::Latin1};
    while (is_indented(peek()) || peek().starts_with("Caused by:") || peek() == "}" ||
           peek().starts_with("Node.js v")) {
      const std::string_view part = take();
      std::string path;
      std::string line;
      if (!trim(part).starts_with("at ")) {
        add_detail(error, part);
      } else if (error.place.empty() && !contains(part, "node:") && !contains(part, "java.base/") &&
                 matches(part, kFrame, &path, &line)) {
        error.place = place("", path, line);
      }
    }
    return add(std::move(error));
  }

  // Assertions, sanitizers, allocators and MPI.
  bool one_line() {
    static const LazyRE2 kForms{
        R"(: Assertion .* failed\.$|^SUMMARY: \w+Sanitizer|^memory allocation of \d+ bytes failed|^FATAL ERROR: )"
        R"(|^fatal runtime error: |^\*\*\* .* \*\*\*: terminated|Fatal error in P?MPI_|\*\*\* MPI_ERR_|^F\d{4} \d\d:)",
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
    // PyTorch follows even a warning with its native frames.
    const bool is_frame =
        peek().starts_with("frame #") || peek().starts_with("Exception raised from ");
    if (!is_frame && !is_warning(peek()) && !matches(peek(), kShell)) return false;
    ++next_;
    skip_indented();
    return true;
  }

  enum class Origin { main, other_thread, ignored };

  std::vector<const Line*> lines_;
  Findings& findings_;
  std::size_t next_ = 0;
  // What the lines before a Python traceback have said about it, and about the chain it is in.
  Error::Link link_ = Error::Link::none;
  Origin origin_ = Origin::main;
  Origin chain_origin_ = Origin::main;
};

}  // namespace

Findings find_errors(const std::vector<Line>& lines) {
  Findings findings;
  for (const bool is_stderr : {false, true}) {
    std::vector<const Line*> stream;
    for (const Line& line : lines) {
      if (line.is_stderr == is_stderr) stream.push_back(&line);
    }
    Scanner{std::move(stream), findings}.scan();
  }
  std::ranges::stable_sort(findings.errors, {}, &Error::at);
  std::ranges::sort(findings.ordinary);  // Their addresses are in the order of the lines.
  return findings;
}

}  // namespace tether::diagnosis
