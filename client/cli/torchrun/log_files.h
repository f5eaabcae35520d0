// Where torchrun's options send the ranks' output.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/cli/args/arguments.h"
#include "common/fd.h"
#include "tether/logs.h"

namespace tether::cli::torchrun {

// Its files are laid out as torchrun's: RUN_ID_XXXXXX/attempt_N/LOCAL_RANK/stdout.log.
class LogFiles {
 public:
  // Throws UsageError.
  LogFiles(const Arguments& given, unsigned ranks);

  // Makes the run's folder, if one is wanted, and returns its path.
  std::optional<std::string> make_folder(const std::string& run_id);

  // These are the three of an OutputChoice. copy() throws if it cannot write.
  bool is_shown(const LogChunk& chunk) const;
  std::optional<std::string> prefix(const LogChunk& chunk) const;
  void copy(const LogChunk& chunk);

 private:
  // For each local rank: 1 for stdout, 2 for stderr, or their sum.
  using Streams = std::vector<unsigned>;

  static bool includes(const Streams& streams, unsigned rank, OutputStream stream);
  std::array<common::Fd, 2> open_files(const LogChunk& chunk) const;

  const Streams redirected_;
  const Streams teed_;
  const std::set<unsigned> shown_ranks_;  // Empty: all.
  const std::string role_;
  const std::string prefix_template_;
  const std::optional<std::string> log_dir_;
  std::string folder_;
  std::map<std::pair<unsigned, unsigned>, std::array<common::Fd, 2>> open_;  // By rank and attempt.
};

}  // namespace tether::cli::torchrun
