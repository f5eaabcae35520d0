#include "client/cli/torchrun/log_files.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "client/cli/output/console.h"
#include "client/cli/output/line_shaper.h"
#include "client/cli/torchrun/translate.h"
#include "common/parse_number.h"
#include "common/paths.h"
#include "common/text.h"
#include "common/variables.h"

namespace tether::cli::torchrun {
namespace {

std::vector<unsigned> streams_in(const Arguments& given, const std::string& option,
                                 unsigned ranks) {
  const std::string text = given.text(option).value_or("0");
  const auto streams_of = [&](const std::string& digit, bool has_rank) {
    if (has_rank && digit.size() == 1 && digit[0] >= '0' && digit[0] <= '3') return digit[0] - '0';
    throw UsageError(fmt::format("--{}: {} is neither 0, 1, 2 or 3, nor a list such as 0:1,1:3",
                                 option, common::in_quotes(text)));
  };
  const bool is_list = text.find(':') != std::string::npos;
  std::vector<unsigned> streams(ranks, is_list ? 0 : streams_of(text, true));
  std::istringstream entries{is_list ? text : ""};
  for (std::string entry; std::getline(entries, entry, ',');) {
    const std::size_t colon = entry.find(':');
    const auto rank = common::parse_number<unsigned>(entry.substr(0, colon));
    const int chosen = streams_of(entry.substr(colon + 1), rank && colon != std::string::npos);
    if (*rank < ranks) streams[*rank] = chosen;
  }
  return streams;
}

std::set<unsigned> ranks_in_filter(const Arguments& given) {
  std::set<unsigned> ranks;
  std::istringstream entries{given.text("local-ranks-filter").value_or("")};
  for (std::string entry; std::getline(entries >> std::ws, entry, ',');) {
    ranks.insert(files::FlagValue{"--local-ranks-filter", {entry}}.count(0));
  }
  return ranks;
}

}  // namespace

LogFiles::LogFiles(const Arguments& given, unsigned ranks)
    : redirected_(streams_in(given, "redirects", ranks)),
      teed_(streams_in(given, "tee", ranks)),
      shown_ranks_(ranks_in_filter(given)),
      role_(given.text("role").value_or("default")),
      prefix_template_(common::variable("TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE")),
      log_dir_(given.text("log-dir")) {}

bool LogFiles::includes(const Streams& streams, unsigned rank, OutputStream stream) {
  return rank < streams.size() && (streams[rank] & (1U << slot(stream))) != 0;
}

std::optional<std::string> LogFiles::make_folder(const std::string& run_id) {
  const auto is_used = [](const Streams& streams) { return std::ranges::max(streams) > 0; };
  if (log_dir_ ? log_dir_ == "/dev/null" : !is_used(redirected_) && !is_used(teed_)) {
    return std::nullopt;
  }
  const std::string temporary = common::variable("TMPDIR");
  const std::string above = log_dir_.value_or(temporary.empty() ? "/tmp" : temporary);
  std::string name = log_dir_ ? common::shorten(run_id, 200) : "torchelastic";
  std::ranges::replace(name, '/', '_');
  folder_ = fmt::format("{}/{}_XXXXXX", common::absolute_path(above).value_or(above), name);
  if (!common::make_folders(above, 0777) || ::mkdtemp(folder_.data()) == nullptr) {
    common::throw_errno("cannot make a folder for the logs in " + common::in_quotes(above));
  }
  return folder_;
}

bool LogFiles::is_shown(const LogChunk& chunk) const {
  const unsigned rank = chunk.task_index;
  return (shown_ranks_.empty() || shown_ranks_.contains(rank)) &&
         (includes(teed_, rank, chunk.stream) || !includes(redirected_, rank, chunk.stream));
}

std::optional<std::string> LogFiles::prefix(const LogChunk& chunk) const {
  if (!includes(teed_, chunk.task_index, chunk.stream)) return std::nullopt;
  if (prefix_template_.empty()) return fmt::format("[{}{}]:", role_, chunk.task_index);
  // A task is named after its global rank.
  return substitute(prefix_template_, {{"role_name", role_},
                                       {"local_rank", std::to_string(chunk.task_index)},
                                       {"rank", chunk.task.substr(chunk.task.rfind('.') + 1)}});
}

std::array<common::Fd, 2> LogFiles::open_files(const LogChunk& chunk) const {
  const unsigned rank = chunk.task_index;
  const std::string folder = fmt::format("{}/attempt_{}/{}", folder_, chunk.attempt - 1, rank);
  std::array<common::Fd, 2> files;
  for (const OutputStream stream : {OutputStream::out, OutputStream::err}) {
    if (!includes(redirected_, rank, stream) && !includes(teed_, rank, stream)) continue;
    const std::string path = fmt::format("{}/{}.log", folder, name_of(stream));
    common::make_folders(folder, 0777);
    files[slot(stream)].reset(
        ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    if (!files[slot(stream)]) common::throw_errno("cannot make " + common::in_quotes(path));
  }
  return files;
}

void LogFiles::copy(const LogChunk& chunk) {
  if (folder_.empty()) return;
  const auto [entry, is_new] = open_.try_emplace({chunk.task_index, chunk.attempt});
  if (is_new) entry->second = open_files(chunk);
  const common::Fd& file = entry->second[slot(chunk.stream)];
  if (file && !common::write_all(file.get(), chunk.data)) {
    common::throw_errno("cannot write a log in " + common::in_quotes(folder_));
  }
  if (chunk.last) open_.erase(entry);
}

}  // namespace tether::cli::torchrun
