#include "client/files/log_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <set>
#include <stdexcept>

#include "common/fd.h"
#include "common/parse_number.h"
#include "common/text.h"

namespace tether::files {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kPieceSize = 256 << 10;
constexpr std::size_t kMostFolderEntries = 1 << 20;
constexpr std::uint64_t kHighestRankInName = (1 << 17) - 1;

struct NumberInName {
  std::string_view before;  // The whole path, up to the number.
  std::uint64_t value = 0;

  bool follows(std::string_view word) const {
    return before.substr(0, before.find_last_not_of("._-= ") + 1).ends_with(word);
  }
};

std::vector<NumberInName> numbers_in(std::string_view path) {
  constexpr std::string_view kDigits = "0123456789";
  std::vector<NumberInName> numbers;
  for (std::size_t start = 0;
       (start = path.find_first_of(kDigits, start)) != std::string_view::npos;) {
    const std::size_t end = std::min(path.find_first_not_of(kDigits, start), path.size());
    numbers.push_back(
        {path.substr(0, start), common::parse_number<std::uint64_t>(path.substr(start, end - start))
                                    .value_or(UINT64_MAX)});
    start = end;
  }
  return numbers;
}

void keep_last_attempts(std::vector<std::string>& paths) {
  std::map<std::string, std::uint64_t> last;  // By the folder that holds the attempts.
  const auto attempt_of = [](const std::string& path) -> std::optional<NumberInName> {
    for (const NumberInName& number : numbers_in(path)) {
      if (number.before.ends_with("/attempt_")) return number;
    }
    return std::nullopt;
  };
  for (const std::string& path : paths) {
    if (const auto attempt = attempt_of(path)) {
      std::uint64_t& highest = last[std::string{attempt->before}];
      highest = std::max(highest, attempt->value);
    }
  }
  std::erase_if(paths, [&](const std::string& path) {
    const auto attempt = attempt_of(path);
    return attempt && attempt->value < last[std::string{attempt->before}];
  });
}

std::vector<std::string> files_under(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  std::size_t entries = 0;
  fs::recursive_directory_iterator next{folder, error};
  for (; !error && next != fs::end(next); next.increment(error)) {
    if (++entries > kMostFolderEntries || paths.size() > kMostLogFiles) {
      throw std::runtime_error(fmt::format("{} has more than {} files; name the logs themselves",
                                           common::in_quotes(folder), kMostLogFiles));
    }
    std::error_code ignored;
    if (next->path().filename().string().starts_with('.')) {
      next.disable_recursion_pending();
    } else if (next->is_regular_file(ignored)) {
      paths.push_back(next->path());
    }
  }
  if (error)
    throw std::runtime_error(
        fmt::format("cannot read {}: {}", common::in_quotes(folder), error.message()));
  if (paths.empty())
    throw std::runtime_error(fmt::format("the folder {} has no files", common::in_quotes(folder)));
  keep_last_attempts(paths);
  // So that rank 2 comes before rank 10.
  std::ranges::sort(paths, {}, [](const std::string& path) {
    return std::pair{path.size(), std::string_view{path}};
  });
  return paths;
}

// What a file that begins so is instead of text, and what to do about it.
std::optional<std::string> not_text(std::string_view start, bool is_named) {
  using namespace std::string_view_literals;
  constexpr std::pair<std::string_view, std::string_view> kFormats[] = {
      {"\x1f\x8b", "is compressed; pipe it through zcat"},
      {"\x28\xb5\x2f\xfd", "is compressed; pipe it through zstdcat"},
      {"\xfd"
       "7zXZ",
       "is compressed; pipe it through xzcat"},
      {"BZh9", "is compressed; pipe it through bzcat"},
      {"PK\x03\x04", "is a zip archive; pipe it through unzip -p"},
      {"\xff\xfe", "is in UTF-16; pipe it through iconv -f UTF-16 -t UTF-8"},
      {"\xfe\xff", "is in UTF-16; pipe it through iconv -f UTF-16 -t UTF-8"}};
  for (const auto& [magic, advice] : kFormats) {
    if (start.starts_with(magic)) return std::string{advice};
  }
  // A log on NFS can have holes, so a named file is read all the same.
  if (!is_named && start.substr(0, 1024).find('\0') != std::string_view::npos) return "is not text";
  return std::nullopt;
}

}  // namespace

std::vector<LogFile> find_log_files(const std::vector<std::string>& paths) {
  std::vector<LogFile> files;
  std::vector<std::string> names;
  for (const std::string& path : paths) {
    std::error_code ignored;
    const bool is_folder = path != "-" && fs::is_directory(path, ignored);
    for (std::string& name : is_folder ? files_under(path) : std::vector{path}) {
      files.push_back({.path = name, .is_named = !is_folder});
      names.push_back(std::move(name));
    }
    if (files.size() > kMostLogFiles)
      throw std::runtime_error(fmt::format("at most {} files can be read together", kMostLogFiles));
  }
  const std::vector<std::optional<std::uint32_t>> ranks = ranks_in_names(names);
  for (std::size_t i = 0; i < files.size(); ++i) files[i].rank = ranks[i];
  return files;
}

std::vector<std::optional<std::uint32_t>> ranks_in_names(const std::vector<std::string>& paths) {
  std::vector<std::optional<std::uint32_t>> ranks(paths.size());
  std::vector<std::vector<NumberInName>> numbers;
  std::map<std::size_t, std::vector<std::size_t>> by_count;  // The files that have so many numbers.
  for (std::size_t i = 0; i < paths.size(); ++i) {
    numbers.push_back(numbers_in(paths[i]));
    by_count[numbers[i].size()].push_back(i);
    const std::size_t name_start = paths[i].rfind('/') + 1;
    for (const NumberInName& number : numbers[i]) {
      // One file's folder may be called anything.
      const bool counts = paths.size() > 1 || number.before.size() > name_start;
      if (counts && (number.follows("rank") || number.follows("RANK")) &&
          number.value <= kHighestRankInName)
        ranks[i] = number.value;
    }
  }
  if (std::ranges::any_of(ranks, [](const auto& rank) { return rank.has_value(); }) ||
      paths.empty())
    return ranks;

  const auto& [count, alike] = *std::ranges::max_element(
      by_count, {}, [](const auto& each) { return each.first == 0 ? 0 : each.second.size(); });
  for (std::size_t place = count; place-- > 0;) {
    std::set<std::uint64_t> values;
    for (const std::size_t file : alike) values.insert(numbers[file][place].value);
    // The ids of jobs, and dates, differ too, but are far greater than their count.
    if (values.size() < 2 || *values.rbegin() >= 4 * values.size()) continue;
    for (const std::size_t file : alike) ranks[file] = numbers[file][place].value;
    break;
  }
  return ranks;
}

bool read_log_file(const LogFile& file, const std::function<void(std::string_view)>& take) {
  const std::string name = file.path == "-" ? "the input" : common::in_quotes(file.path);
  const common::Fd fd{file.path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                       : ::open(file.path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!fd) common::throw_errno("cannot read " + name);
  std::string piece(kPieceSize, '\0');
  for (bool is_first = true;;) {
    const ssize_t size = ::read(fd.get(), piece.data(), piece.size());
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) common::throw_errno("cannot read " + name);
    if (size == 0) return true;
    const std::string_view data{piece.data(), static_cast<std::size_t>(size)};
    if (const auto advice =
            std::exchange(is_first, false) ? not_text(data, file.is_named) : std::nullopt) {
      if (!file.is_named) return false;
      throw std::runtime_error(fmt::format("{} {} into `tether why --logs -`", name, *advice));
    }
    take(data);
  }
}

}  // namespace tether::files
