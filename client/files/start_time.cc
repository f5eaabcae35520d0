#include "client/files/start_time.h"

#include <fmt/chrono.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <ctime>
#include <string>

#include "common/parse_number.h"

namespace tether::files {
namespace {

using SystemClock = std::chrono::system_clock;

constexpr std::size_t kLongestTimeText = 64;
// Later times do not fit into Time.
constexpr int kLastYear = 2200;

struct TimeOfDay {
  int hour = 0;
  int minute = 0;
  int second = 0;
  std::optional<std::chrono::minutes> offset{};  // From UTC.
};

int number_or_zero(const std::string& digits) {
  return common::parse_number<int>(digits).value_or(0);
}

std::optional<TimeOfDay> parse_time_of_day(const std::string& text) {
  if (text == "midnight") return TimeOfDay{};
  if (text == "noon") return TimeOfDay{.hour = 12};
  static const RE2 form{R"((\d\d?)(?::([0-5]\d)(?::([0-5]\d)(?:[.,]\d+)?)?)? ?(am|pm)?)"
                        R"( ?(z|utc|([+-])([01]\d):?([0-5]\d)?)?)"};
  std::string hour, minute, second, half, zone, sign, zone_hours, zone_minutes;
  if (!RE2::FullMatch(text, form, &hour, &minute, &second, &half, &zone, &sign, &zone_hours,
                      &zone_minutes) ||
      (minute.empty() && half.empty())) {
    return std::nullopt;
  }
  TimeOfDay time{number_or_zero(hour), number_or_zero(minute), number_or_zero(second)};
  if (half.empty() ? time.hour > 23 : time.hour < 1 || time.hour > 12) return std::nullopt;
  if (!half.empty()) time.hour = time.hour % 12 + (half == "pm" ? 12 : 0);
  if (!zone.empty()) {
    const std::chrono::minutes size{number_or_zero(zone_hours) * 60 + number_or_zero(zone_minutes)};
    time.offset = sign == "-" ? -size : size;
  }
  return time;
}

// The date of `now`, in the zone of `time`.
std::tm date_of(Time now, const TimeOfDay& time) {
  const std::time_t seconds =
      SystemClock::to_time_t(now + time.offset.value_or(std::chrono::minutes{}));
  std::tm date{};
  time.offset ? ::gmtime_r(&seconds, &date) : ::localtime_r(&seconds, &date);
  return date;
}

// Days are counted on the calendar, since one on which the clocks change is not 24 hours long.
Time days_after(std::tm date, int days, const TimeOfDay& time) {
  date.tm_mday += days;
  date.tm_hour = time.hour;
  date.tm_min = time.minute;
  date.tm_sec = time.second;
  date.tm_isdst = -1;
  return time.offset ? SystemClock::from_time_t(::timegm(&date)) - *time.offset
                     : SystemClock::from_time_t(std::mktime(&date));
}

std::optional<std::tm> parse_date(const std::string& text) {
  static const RE2 form{R"((\d{4})-(\d\d?)-(\d\d?))"};
  int year = 0;
  unsigned month = 0;
  unsigned day = 0;
  if (!RE2::FullMatch(text, form, &year, &month, &day) || year < 1970 || year > kLastYear ||
      !(std::chrono::year{year} / std::chrono::month{month} / std::chrono::day{day}).ok()) {
    return std::nullopt;
  }
  return std::tm{.tm_mday = static_cast<int>(day),
                 .tm_mon = static_cast<int>(month) - 1,
                 .tm_year = year - 1900};
}

// From 0 for Sunday. Three letters are enough.
std::optional<int> parse_weekday(const std::string& text) {
  constexpr std::array<std::string_view, 7> kNames{"sunday",   "monday", "tuesday", "wednesday",
                                                   "thursday", "friday", "saturday"};
  for (int day = 0; day < 7; ++day) {
    if (text.size() >= 3 && kNames.at(day).starts_with(text)) return day;
  }
  return std::nullopt;
}

std::optional<Time> on_day(const std::string& day, const TimeOfDay& time, Time now) {
  if (const std::optional<std::tm> date = parse_date(day)) return days_after(*date, 0, time);
  const std::tm today = date_of(now, time);
  const auto next = [&](int days, int period) {
    const Time first = days_after(today, days, time);
    return first > now ? first : days_after(today, days + period, time);
  };
  if (day.empty()) return next(0, 1);
  if (day == "today" || day == "tomorrow") return days_after(today, day == "today" ? 0 : 1, time);
  const std::optional<int> weekday = parse_weekday(day);
  if (!weekday) return std::nullopt;
  return next((*weekday - today.tm_wday + 7) % 7, 7);
}

}  // namespace

std::optional<Time> parse_start_time(std::string_view text, Time now) {
  if (text.empty() || text.size() > kLongestTimeText) return std::nullopt;
  std::string lower{text};
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  ::tzset();
  if (lower == "now") return now;
  if (const std::optional<TimeOfDay> time = parse_time_of_day(lower)) return on_day("", *time, now);
  // Each space, and the "T" of ISO 8601, may be what parts the day from the time.
  for (std::size_t at = 1; at + 1 < lower.size(); ++at) {
    const bool is_iso = lower[at] == 't' && lower[at - 1] >= '0' && lower[at - 1] <= '9';
    if (lower[at] != ' ' && !is_iso) continue;
    const std::string before = lower.substr(0, at);
    const std::string after = lower.substr(at + 1);
    if (const auto time = parse_time_of_day(after)) return on_day(before, *time, now);
    if (const auto time = parse_time_of_day(before)) {
      if (const std::optional<Time> found = on_day(after, *time, now)) return found;
    }
  }
  return on_day(lower, {}, now);
}

std::string local_time(Time time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm local{};
  ::localtime_r(&seconds, &local);
  return fmt::format("{:%F %T}", local);
}

}  // namespace tether::files
