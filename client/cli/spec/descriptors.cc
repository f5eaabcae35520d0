#include "client/cli/spec/descriptors.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <string_view>

#include "common/parse_number.h"

namespace tether::cli {
namespace {

// What may stand before a descriptor's number.
constexpr std::array<std::string_view, 5> kDescriptorMarks{"/dev/fd/", "/proc/self/fd/",
                                                           "/proc/thread-self/fd/", ">&", "<&"};

// Those that tether opens itself are closed on exec.
bool is_callers_descriptor(int fd) { return fd > STDERR_FILENO && ::fcntl(fd, F_GETFD) == 0; }

bool opens_descriptor(std::string_view script, int fd) {
  return script.find(fmt::format("{}>", fd)) != std::string_view::npos ||
         script.find(fmt::format("{}<", fd)) != std::string_view::npos;
}

// The part of `word` that names a descriptor of the caller's. Empty if there is none.
std::string_view named_descriptor(std::string_view word) {
  for (const std::string_view mark : kDescriptorMarks) {
    for (std::size_t at = 0; (at = word.find(mark, at)) != std::string_view::npos; ++at) {
      const std::string_view rest = word.substr(at + mark.size());
      const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
      const std::optional<int> fd = common::parse_number<int>(digits);
      if (fd && is_callers_descriptor(*fd) && !opens_descriptor(word, *fd)) {
        return word.substr(at, mark.size() + digits.size());
      }
    }
  }
  return {};
}

}  // namespace

std::optional<std::string> descriptor_warning(const GroupSpec& spec) {
  for (const TaskSpec& task : spec.tasks) {
    std::vector<std::string_view> words{task.command.begin(), task.command.end()};
    for (const auto& [name, value] : task.env) words.emplace_back(value);
    for (const std::string_view word : words) {
      if (const std::string_view named = named_descriptor(word); !named.empty()) {
        return fmt::format(
            "{} names a descriptor of your shell, and a task inherits none. Let the task open it, "
            "as in `-- bash -c 'cat <(…)'`, or use a file",
            named);
      }
    }
  }
  return std::nullopt;
}

}  // namespace tether::cli
