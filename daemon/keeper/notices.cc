#include "daemon/keeper/notices.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "common/text.h"
#include "common/units.h"
#include "daemon/keeper/formats/file_notice.h"

namespace tether::keeper {
namespace {

// Both must fit in the record.
constexpr std::size_t kLongestStatus = 256;
constexpr std::size_t kLongestFailure = 2000;

std::optional<std::int64_t> nanoseconds_in(std::string_view microseconds) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(microseconds.begin(), microseconds.end(), count);
  if (error != std::errc{} || end != microseconds.end()) return std::nullopt;
  return std::min<std::uint64_t>(count, common::kLongestDuration.count() / 1000) * 1000;
}

// The first beat changes which deadline applies, so it is urgent.
bool beat(std::int64_t now, Report::Notices& notices) {
  const bool is_first = notices.beat_at() == 0;
  notices.set_beat_at(now);
  return is_first;
}

bool take_line(std::string_view key, std::string_view value, std::int64_t now,
               Report::Notices& notices) {
  if (key == "WATCHDOG" && value == "1") return beat(now, notices);
  if (key == "STATUS") {
    notices.set_status(common::shorten(value, kLongestStatus));
    return false;
  }
  const std::optional<std::int64_t> duration = nanoseconds_in(value);
  if (key == "READY" && value == "1" && !notices.ready()) {
    notices.set_ready(true);
    beat(now, notices);
  } else if (key == "WATCHDOG" && value == "trigger") {
    notices.set_triggered_at(now);
  } else if (key == "WATCHDOG_USEC" && duration) {
    notices.set_period(*duration);
    beat(now, notices);
  } else if (key == "EXTEND_TIMEOUT_USEC" && duration) {
    notices.set_extended_until(now + *duration);
  } else {
    return false;
  }
  return true;
}

}  // namespace

bool take_notice(std::string_view datagram, std::chrono::nanoseconds now,
                 Report::Notices& notices) {
  constexpr std::string_view kFail = "TETHER_FAIL=";
  if (datagram.starts_with(kStandstillKey)) {
    notices.set_standstill(std::string{datagram.substr(kStandstillKey.size())});
    return true;
  }
  if (datagram.starts_with(kFilesKey)) {
    notices.set_files(std::string{datagram.substr(kFilesKey.size())});
    return true;
  }
  bool is_urgent = false;
  bool out_of_memory = false;
  while (!datagram.empty() && !datagram.starts_with(kFail)) {
    const std::string_view line = datagram.substr(0, datagram.find('\n'));
    datagram.remove_prefix(std::min(line.size() + 1, datagram.size()));
    const std::size_t equals = line.find('=');
    if (equals == std::string_view::npos) continue;
    out_of_memory = out_of_memory || line == "TETHER_OOM=1";
    is_urgent |= take_line(line.substr(0, equals), line.substr(equals + 1), now.count(), notices);
  }
  if (datagram.empty() || notices.failed_at() != 0) return is_urgent;
  notices.set_failed_at(now.count());
  notices.set_failure(common::shorten(datagram.substr(kFail.size()), kLongestFailure));
  notices.set_out_of_memory(out_of_memory);
  return true;
}

}  // namespace tether::keeper
