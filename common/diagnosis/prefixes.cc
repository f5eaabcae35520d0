// This runs for each line of a log of many gigabytes, so it uses no regular expressions.
#include "common/diagnosis/prefixes.h"

#include <algorithm>

namespace tether::diagnosis {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_in_name(char c) { return is_letter(c) || is_digit(c) || c == '-' || c == '_' || c == '.'; }

// Each function takes something off the front of the text, and says whether it was there. To try a
// form, work on a copy.
struct Cursor {
  std::string_view text;

  bool take(std::string_view word) {
    if (!text.starts_with(word)) return false;
    text.remove_prefix(word.size());
    return true;
  }
  bool take_one_of(std::string_view characters) {
    if (text.empty() || characters.find(text[0]) == std::string_view::npos) return false;
    text.remove_prefix(1);
    return true;
  }
  template <typename Test>
  std::string_view take_while(Test test) {
    std::size_t size = 0;
    while (size < text.size() && test(text[size])) ++size;
    const std::string_view taken = text.substr(0, size);
    text.remove_prefix(size);
    return taken;
  }
  bool take_digits(std::size_t fewest, std::size_t most, std::int64_t& value) {
    const std::string_view digits = take_while(is_digit);
    if (digits.size() < fewest || digits.size() > most) return false;
    value = 0;
    for (const char digit : digits) value = value * 10 + (digit - '0');
    return true;
  }
  bool take_rank(std::optional<Rank>& rank) {
    std::int64_t value = 0;
    if (!take_digits(1, 6, value) || value >= kMostRanks) return false;
    rank = value;
    return true;
  }
  void skip_spaces() {
    take_while([](char c) { return c == ' '; });
  }
  // After the colon of a prefix comes one space, unless the line is empty.
  bool take_space_or_end() { return text.empty() || take(" "); }
};

// "2026-03-01T", "03/01/2026 ", "Mar  1 " or "Sun Mar  1 ". A year does not count for the order.
bool take_date(Cursor& in, std::int64_t& day) {
  std::int64_t first = 0;
  std::int64_t second = 0;
  std::int64_t third = 0;
  if (is_digit(in.text[0])) {
    if (!in.take_digits(2, 4, first) || !in.take_one_of("-/") || !in.take_digits(2, 2, second) ||
        !in.take_one_of("-/") || !in.take_digits(2, 4, third)) {
      return false;
    }
    day = first > 31 ? second * 32 + third : first * 32 + second;
    return in.take_one_of("T _");
  }
  constexpr std::string_view kMonths = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec ";
  if (in.text.size() < 15 || in.text[3] != ' ') return false;
  if (in.text[7] == ' ' && is_letter(in.text[4])) in.text.remove_prefix(4);
  const std::size_t month = kMonths.find(in.text.substr(0, 4));
  if (month == std::string_view::npos) return false;
  in.text.remove_prefix(4);
  in.skip_spaces();
  if (!in.take_digits(1, 2, day)) return false;
  day += static_cast<std::int64_t>(month / 4 + 1) * 32;
  return in.take(" ");
}

std::int64_t take_microseconds(Cursor& in) {
  if (in.text.size() < 2 || !is_digit(in.text[1]) || !in.take_one_of(".,")) return 0;
  const std::string_view digits = in.take_while(is_digit);
  std::int64_t value = 0;
  for (std::size_t i = 0; i < 6; ++i)
    value = value * 10 + (i < digits.size() ? digits[i] - '0' : 0);
  return value;
}

void skip_zone_and_year(Cursor& in) {
  std::int64_t ignored = 0;
  Cursor zone = in;
  if (zone.take("Z") || zone.take(" UTC") ||
      (zone.take_one_of("+-") && zone.take_digits(2, 4, ignored) &&
       (!zone.take(":") || zone.take_digits(2, 2, ignored)))) {
    in = zone;
  }
  Cursor year = in;
  if (year.take(" 20") && year.take_digits(2, 2, ignored) && !year.text.starts_with(':')) in = year;
}

// A date and a time, a time alone, or the seconds since 1970.
bool take_time(Cursor& in, std::int64_t& stamp) {
  std::int64_t seconds = 0;
  if (Cursor epoch = in; epoch.take_digits(10, 10, seconds)) {
    stamp = seconds * 1'000'000 + take_microseconds(epoch);
    in = epoch;
    return true;
  }
  std::int64_t day = 0;
  if (Cursor date = in; take_date(date, day)) in = date;
  std::int64_t hours = 0;
  std::int64_t minutes = 0;
  if (!in.take_digits(2, 2, hours) || !in.take(":") || !in.take_digits(2, 2, minutes) ||
      !in.take(":") || !in.take_digits(2, 2, seconds)) {
    return false;
  }
  stamp =
      (((day * 24 + hours) * 60 + minutes) * 60 + seconds) * 1'000'000 + take_microseconds(in) + 1;
  skip_zone_and_year(in);
  return true;
}

bool timestamp(Cursor& in, Prefix& prefix) {
  const bool has_brackets = in.take("[");
  std::int64_t stamp = 0;
  if (in.text.empty() || !take_time(in, stamp) || (has_brackets && !in.take("]"))) return false;
  if (prefix.stamp == 0) prefix.stamp = stamp;
  // Kubernetes' files name the stream next.
  if (!in.take(" stdout F ") && !in.take(" stderr F ") && !in.take(" | ") && !in.take(" - ") &&
      !in.take(": "))
    in.take_one_of(" \t");
  return true;
}

bool pytorch_tag(Cursor& in, Prefix& prefix) {
  std::optional<Rank> rank;
  if (!in.take("[rank") || !in.take_rank(rank) || !in.take("]:")) return false;
  in.take(" ");
  prefix.rank = rank;
  return true;
}

// Open MPI's "[1,3]<stderr>:" and "[prterun-node1-42@1,3]<stderr>: ", and Horovod's "[3]<stderr>:".
bool mpirun_tag(Cursor& in, Prefix& prefix) {
  if (!in.take("[")) return false;
  const std::string_view inside =
      in.take_while([](char c) { return is_in_name(c) || c == '@' || c == ','; });
  const bool is_stderr = in.take("]<stderr>:");
  if (!is_stderr && !in.take("]<stdout>:")) return false;
  Cursor number{inside.substr(inside.rfind(',') + 1)};
  if (!number.take_rank(prefix.label)) return false;
  if (inside.find('@') != std::string_view::npos) in.take(" ");
  prefix.is_stderr = is_stderr;
  prefix.is_label_sure = true;
  return true;
}

// torchrun's "[default3]:" or "[node1:3]:", tether's "[rank.3] " and MPICH's "[3] ".
bool name_in_brackets(Cursor& in, Prefix& prefix) {
  if (!in.take("[")) return false;
  const std::string_view name = in.take_while([](char c) { return is_in_name(c) || c == ':'; });
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  std::optional<Rank> number;
  if (!Cursor{name.substr(digits)}.take_rank(number)) return false;
  if (digits > 0 && is_letter(name[0]) && in.take("]:")) {
    prefix.local_rank = number;
    return true;
  }
  const bool is_replica = digits > 1 && name[digits - 1] == '.' && is_letter(name[0]);
  if ((digits > 0 && !is_replica) || !in.take("]") || !in.take_space_or_end()) return false;
  if (prefix.label && !is_replica) return false;
  prefix.label = number;
  prefix.is_label_sure = is_replica;
  return true;
}

// srun pads its labels to one width: " 3: ".
bool srun_label(Cursor& in, Prefix& prefix) {
  std::optional<Rank> label;
  in.skip_spaces();
  if (prefix.label || !in.take_rank(label) || !in.take(":") || !in.take_space_or_end())
    return false;
  prefix.label = label;
  return true;
}

// Ray's "(Worker pid=7) ", kubectl's "[pod/a/b] " and tether's "[main] ", which name no rank.
bool process_name(Cursor& in, Prefix& /*prefix*/) {
  if (in.take("[main] ")) return true;
  const bool is_pod = in.take("[pod/");
  if (!is_pod && !in.take("(")) return false;
  const std::size_t end = in.text.substr(0, 200).find(is_pod ? "] " : ") ");
  if (end == std::string_view::npos ||
      (!is_pod && in.text.substr(0, end).find("pid=") == std::string_view::npos)) {
    return false;
  }
  in.text.remove_prefix(end + 2);
  return true;
}

template <typename Form>
bool take_form(std::string_view& line, Prefix& prefix, Form form) {
  Cursor in{line};
  if (!form(in, prefix)) return false;
  line = in.text;
  return true;
}

bool take_one(std::string_view& line, Prefix& prefix) {
  if (line.empty()) return false;
  const auto take = [&](auto form) { return take_form(line, prefix, form); };
  if (line[0] == '[') {
    return take(pytorch_tag) || take(mpirun_tag) || take(timestamp) || take(name_in_brackets) ||
           take(process_name);
  }
  if (line[0] == '(') return take(process_name);
  return take(srun_label) || take(timestamp);
}

}  // namespace

Prefix take_prefix(std::string_view& line) {
  constexpr int kMostPrefixes = 6;
  Prefix prefix;
  // PyTorch's comes last, since the program itself writes it.
  for (int i = 0; i < kMostPrefixes && !prefix.rank && take_one(line, prefix);) ++i;
  return prefix;
}

std::optional<Rank> take_rank(std::string_view& line) {
  Prefix prefix;
  take_form(line, prefix, pytorch_tag);
  return prefix.rank;
}

std::size_t next_rank_in(std::string_view text) {
  for (std::size_t at = text.find('['); at != std::string_view::npos; at = text.find('[', at + 1)) {
    std::string_view rest = text.substr(at);
    Prefix ignored;
    if (take_form(rest, ignored, pytorch_tag) || take_form(rest, ignored, mpirun_tag)) return at;
  }
  return text.size();
}

}  // namespace tether::diagnosis
