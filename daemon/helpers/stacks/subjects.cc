#include "daemon/helpers/stacks/subjects.h"

#include <fmt/format.h>

#include "common/fd.h"
#include "common/parse_number.h"
#include "daemon/helpers/stacks/access.h"

namespace tether::stacks {
namespace {

std::string why_tracing_is_denied() {
  const std::string scope =
      common::read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("0").substr(0, 1);
  if (scope == "1") {
    return "Yama lets only a process's ancestors trace it (kernel.yama.ptrace_scope is 1). Start "
           "the job with `tether run` and name its group, or have that setting changed to 0";
  }
  if (scope != "0") return fmt::format("Yama forbids it (kernel.yama.ptrace_scope is {})", scope);
  return "the process is not dumpable, or a sandbox forbids ptrace";
}

// A task's keeper may do for us what we may not do ourselves.
bool may_be_traced(pid_t pid) {
  if (may_read_memory(pid)) return true;
  return open_memory(pid) && !system_call_of(pid, pid).empty();
}

}  // namespace

std::optional<std::vector<Subject>> read_subjects(std::span<const std::string_view> words) {
  if (words.size() % 3 != 0) return std::nullopt;
  std::vector<Subject> subjects;
  std::vector<pid_t> roots;
  for (; !words.empty(); words = words.subspan(3)) {
    const bool below = words[0] == "--below";
    const bool is_tree = words[0] == "--tree";
    const std::size_t dot = words[2].find('.');
    if ((!below && !is_tree && words[0] != "--process") || dot == std::string_view::npos)
      return std::nullopt;
    const auto pid = common::parse_number<pid_t>(words[2].substr(0, dot));
    const auto start = common::parse_number<std::uint64_t>(words[2].substr(dot + 1));
    if (!pid || !start) return std::nullopt;
    subjects.push_back({std::string{words[1]}, {*pid, *start}, below, is_tree});
    if (is_tree) roots.push_back(*pid);
  }
  for (Subject& subject : subjects) {
    if (subject.is_tree) subject.apart = roots;
  }
  return subjects;
}

std::string tracing_refusal(const std::vector<Subject>& subjects) {
  for (const Subject& subject : subjects) {
    if (subject.is_tree && !may_be_traced(subject.process.pid)) {
      return fmt::format("cannot trace process {}: {}", subject.process.pid,
                         why_tracing_is_denied());
    }
  }
  return "";
}

}  // namespace tether::stacks
