// Finds the files of a job's output, and the rank that each one's name gives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tether::files {

inline constexpr std::size_t kMostLogFiles = 16384;

struct LogFile {
  std::string path;  // "-" is stdin.
  std::optional<std::uint32_t> rank;
  bool is_named = false;  // By the user, and not found in a folder.
};

// Each of `paths` is a file, a folder or "-". Of torchrun's folders for attempts, only the last is
// taken. Throws std::runtime_error if a path cannot be read, or there are too many files.
std::vector<LogFile> find_log_files(const std::vector<std::string>& paths);

// The rank of each file, if the names of several files differ by one: "rank3.log", "job_7_3.err" or
// "attempt_0/3/stderr.log".
std::vector<std::optional<std::uint32_t>> ranks_in_names(const std::vector<std::string>& paths);

// Passes on the file's content in pieces. If it is not text, throws std::runtime_error for a file
// that the user has named, and returns false for any other.
bool read_log_file(const LogFile& file, const std::function<void(std::string_view)>& take);

}  // namespace tether::files
