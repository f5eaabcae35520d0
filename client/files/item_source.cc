#include "client/files/item_source.h"

#include <fmt/format.h>
#include <poll.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "client/files/flag_value.h"
#include "common/text.h"

namespace tether::files {
namespace {

constexpr std::size_t kMostLists = 32;

std::string list_name(const std::string& path) { return path == "-" ? "stdin" : path; }

std::unique_ptr<re2::RE2> column_pattern(const std::string& text) {
  if (text.empty()) return nullptr;
  re2::RE2::Options options{re2::RE2::Latin1};  // Items are bytes, and need not be UTF-8.
  options.set_log_errors(false);
  options.set_literal(text.size() == 1);
  auto pattern = std::make_unique<re2::RE2>(text, options);
  const std::string problem = !pattern->ok()                      ? pattern->error()
                              : re2::RE2::FullMatch("", *pattern) ? "it matches an empty text"
                                                                  : "";
  if (problem.empty()) return pattern;
  throw UsageError(fmt::format("--colsep: {} is neither one character nor a usable pattern: {}",
                               common::in_quotes(text), problem));
}

}  // namespace

ItemSource::ItemSource(const std::vector<std::string>& paths, Separator separator,
                       const std::string& column_separator)
    : name_(input_name(paths[0])),
      first_list_(list_name(paths[0]), separator),
      places_(paths.size() - 1),
      column_separator_(column_pattern(column_separator)) {
  if (paths.size() > kMostLists) throw UsageError("--each may be given at most 32 times");
  file_ = open_input(paths[0]);
  struct stat info {};
  is_stream_ = ::fstat(file_.get(), &info) == 0 && !S_ISREG(info.st_mode);
  for (std::size_t i = 1; i < paths.size(); ++i) {
    later_lists_.push_back(
        parse_items(list_name(paths[i]), read_bytes(paths[i], kLargestItemFile), separator));
    if (later_lists_.back().empty()) first_list_.finish();  // There is no combination.
  }
}

ItemSource::~ItemSource() = default;

void ItemSource::read(const Portion& portion, std::vector<std::string>& items) {
  std::optional<Clock::time_point> last_chance;
  std::optional<Clock::time_point> until;
  for (std::size_t bytes = 0; items.size() < portion.items && bytes < portion.bytes;) {
    std::optional<std::string> item = next(until);
    if (!item) return;
    bytes += item->size();
    items.push_back(std::move(*item));
    const Clock::time_point now = Clock::now();
    if (!last_chance) last_chance = now + portion.wait;
    until = std::min(now + portion.pause, *last_chance);
  }
}

std::vector<std::string> ItemSource::read_all() {
  most_bytes_ = kLargestItemFile;
  std::vector<std::string> items;
  std::size_t bytes = 0;
  while (std::optional<std::string> item = next(std::nullopt)) {
    check_item_count(first_list_, items.size());
    if ((bytes += item->size()) > kLargestItemFile) {
      first_list_.fail("with their columns the items pass 60 MiB; a pipe may bring more");
    }
    items.push_back(std::move(*item));
  }
  return items;
}

std::optional<std::string> ItemSource::next(std::optional<Clock::time_point> until) {
  for (bool has_read = false; !line_ && !(line_ = first_list_.take()); has_read = true) {
    // What is there already is read even when the time is up, but blank lines may never end.
    const bool is_late = has_read && until && Clock::now() > *until;
    if (first_list_.is_done() || is_late || !read_more(until)) return std::nullopt;
  }
  return has_columns() ? combination() : std::exchange(line_, std::nullopt);
}

// False if nothing has come in time.
bool ItemSource::read_more(std::optional<Clock::time_point> until) {
  using std::chrono::milliseconds;
  const milliseconds wait =
      until ? std::max(std::chrono::ceil<milliseconds>(*until - Clock::now()), milliseconds{0})
            : milliseconds{-1};
  pollfd readable{.fd = file_.get(), .events = POLLIN};
  if (TEMP_FAILURE_RETRY(::poll(&readable, 1, static_cast<int>(wait.count()))) == 0) return false;
  std::array<char, 64 << 10> buffer;
  const ssize_t got = ::read(file_.get(), buffer.data(), buffer.size());
  if (got < 0 && errno != EINTR && errno != EAGAIN) fail_to_read(name_);
  if (got == 0) first_list_.finish();
  if (got > 0) {
    bytes_read_ += static_cast<std::size_t>(got);
    if (most_bytes_) check_size(name_, bytes_read_, *most_bytes_);
    first_list_.add({buffer.data(), static_cast<std::size_t>(got)});
  }
  return true;
}

// Gives the next one that has `line_`. The last list changes fastest.
std::string ItemSource::combination() {
  std::string item = *line_;
  for (std::size_t i = 0; i < places_.size(); ++i) item += " " + later_lists_[i][places_[i]];
  if (item.size() > kLongestItem) {
    first_list_.fail(too_long("a combination of items", item.size(), kLongestItem));
  }
  add_columns(*line_, item);
  for (std::size_t i = 0; i < places_.size(); ++i) add_columns(later_lists_[i][places_[i]], item);
  for (std::size_t i = places_.size(); i-- > 0;) {
    if (++places_[i] < later_lists_[i].size()) return item;
    places_[i] = 0;
  }
  line_.reset();
  return item;
}

void ItemSource::add_columns(std::string_view line, std::string& item) const {
  if (column_separator_ == nullptr) return void(item.append(1, '\0').append(line));
  const re2::StringPiece text{line.data(), line.size()};
  std::size_t begin = 0;
  for (re2::StringPiece gap;
       column_separator_->Match(text, begin, text.size(), re2::RE2::UNANCHORED, &gap, 1) &&
       !gap.empty();) {
    const auto end = static_cast<std::size_t>(gap.data() - line.data());
    item.append(1, '\0').append(trimmed(line.substr(begin, end - begin)));
    begin = end + gap.size();
  }
  item.append(1, '\0').append(trimmed(line.substr(begin)));
}

}  // namespace tether::files
