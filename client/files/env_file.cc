#include "client/files/env_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "common/text.h"
#include "common/units.h"

namespace tether::files {
namespace {

using common::in_quotes;

// The most bytes that all the values of one file may have, once they are expanded.
constexpr std::size_t kMostExpanded = 4 << 20;
constexpr int kDeepestDefault = 16;
constexpr std::size_t kMostWarnings = 20;
constexpr auto kNone = std::string_view::npos;
// Stands on each side of a deferred name in a value. No text that is read can hold it.
constexpr char kDeferredMark = '\0';

// A value as it is given out.
std::string as_template(const std::string& value) {
  if (value.find(kDeferredMark) == std::string::npos) return value;
  std::string text;
  bool is_in_name = false;
  for (const char c : value) {
    if (c != kDeferredMark) {
      text.append(c == '$' ? 2 : 1, c);
      continue;
    }
    text += is_in_name ? "}" : "${";
    is_in_name = !is_in_name;
  }
  return text;
}

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_'; }
bool is_key_character(char c) { return is_name_character(c) || c == '.' || c == '-'; }
bool is_blank(char c) { return kBlanks.find(c) != kNone; }

std::string_view take_while(std::string_view& text, bool (*belongs)(char)) {
  const std::string_view head{text.begin(), std::find_if_not(text.begin(), text.end(), belongs)};
  text.remove_prefix(head.size());
  return head;
}

bool skip(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

// What a backslash and `c` stand for between double quotes.
std::string unescaped(char c) {
  constexpr std::string_view kLetters = "abfnrtv\\\"'`$";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\\"'`$";
  if (c == '\n') return "";
  const std::size_t at = kLetters.find(c);
  return at == kNone ? std::string{'\\', c} : std::string{kMeanings[at]};
}

class Parser {
 public:
  Parser(const Source& file, Environment& environment, std::vector<std::string>& warnings)
      : file_(file), environment_(environment), warnings_(warnings), rest_(file.text()) {}

  void parse() {
    while (!rest_.empty()) {
      take_while(rest_, is_blank);
      if (!rest_.starts_with('\n') && !rest_.starts_with('#')) assignment();
      take_line(rest_);
    }
  }

  // For text that is not in the file. `place` stands for the file and the line in errors.
  void assign(const std::string& key, std::string_view text, const std::string& place) {
    key_ = key;
    place_ = place;
    environment_.set(key_, expanded(text, false, 0));
  }

 private:
  // `place` is a part of the file's text.
  std::size_t line_of(std::string_view place) const {
    return 1 + std::count(file_.text().data(), place.data(), '\n');
  }

  [[noreturn]] void fail(std::string_view place, const std::string& problem) const {
    if (!place_.empty()) throw FileError(place_ + problem);
    file_.fail(line_of(place), key_.empty() ? problem : key_ + ": " + problem);
  }

  void assignment() {
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    key_.clear();
    std::string_view key = take_while(rest_, is_key_character);
    take_while(rest_, is_blank);
    if (key == "export" && !rest_.starts_with('=')) {
      key = take_while(rest_, is_key_character);
      take_while(rest_, is_blank);
    }
    if (key.empty() || !skip(rest_, "=")) {
      // The rest of the line may be a secret.
      const std::string_view shown = line.substr(0, line.find_first_of("=:"));
      fail(line, "the line that begins with " + in_quotes(common::shorten(shown, 40)) +
                     " is not KEY=value, with a KEY of letters, digits, _, . and -; "
                     "a comment begins with #");
    }
    key_ = key;
    const std::string text = value();
    check_size(line, text.size());
    environment_.set(key_, text);
  }

  void check_size(std::string_view place, std::size_t size) const {
    if (key_.size() + 1 + size > kLongestArgument) {
      fail(place, "KEY=VALUE may have at most 131,071 bytes; pass so much in a file");
    }
  }

  std::string value() {
    const bool spaced = !take_while(rest_, is_blank).empty();
    if (rest_.find_first_of("'\"`\n") == 0 && rest_[0] != '\n') return quoted_value();
    std::size_t end = 0;
    while (rest_[end] != '\n' &&
           !(rest_[end] == '#' && (end == 0 ? spaced : is_blank(rest_[end - 1])))) {
      ++end;
    }
    std::string_view text = trimmed(rest_.substr(0, end));
    return expanded(text, false, 0);
  }

  std::string quoted_value() {
    const char quote = rest_[0];
    std::size_t end = 1;
    for (; end < rest_.size() && rest_[end] != quote; ++end) {
      const bool escapes = quote == '"' || (quote == '\'' && rest_.substr(end).starts_with("\\'"));
      if (rest_[end] == '\\' && escapes) ++end;
    }
    const std::string mark{quote};
    if (end >= rest_.size()) fail(rest_, "the " + mark + " that opens the value is never closed");
    std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    const bool spaced = !take_while(rest_, is_blank).empty();
    if (!rest_.starts_with('\n') && !(spaced && rest_.starts_with('#'))) {
      fail(text, fmt::format("text follows the {} that closes the value on line {}; put all of it "
                             "in one pair of quotes",
                             mark, line_of(rest_)));
    }
    if (quote == '"') return expanded(text, true, 0);
    std::string literal;
    for (; !text.empty(); text.remove_prefix(1)) {
      if (quote != '\'' || !text.starts_with("\\'")) literal += text[0];
    }
    return literal;
  }

  // Takes all of `text` or, inside a default, as far as its closing brace.
  std::string expanded(std::string_view& text, bool with_escapes, int depth) {
    std::string result;
    while (!text.empty() && !(depth > 0 && text[0] == '}')) {
      if (with_escapes && text[0] == '\\' && text.size() > 1) {
        result += unescaped(text[1]);
        text.remove_prefix(2);
      } else if (text.starts_with("${")) {
        result += reference(text, with_escapes, depth);
      } else {
        if (text[0] == '$' && place_.empty()) warn_if_set(text.substr(1));
        result += text[0];
        text.remove_prefix(1);
      }
      check_size(text, result.size());
    }
    return result;
  }

  std::string reference(std::string_view& text, bool with_escapes, int depth) {
    const std::string_view start = text;
    if (depth == kDeepestDefault) fail(start, "defaults may be nested at most 16 deep");
    text.remove_prefix(2);
    const std::string name{take_while(text, is_name_character)};
    const std::string fallback = skip(text, ":-") ? expanded(text, with_escapes, depth + 1) : "";
    if (name.empty() || !skip(text, "}")) {
      fail(start,
           std::string{"${ must begin ${NAME} or ${NAME:-default}"} +
               (place_.empty() ? "; to keep it as text, put the value in single quotes" : ""));
    }
    if (environment_.is_deferred(name)) return kDeferredMark + name + kDeferredMark;
    const std::string* found = environment_.find(name);
    const std::string& result = found != nullptr && !found->empty() ? *found : fallback;
    expanded_ += result.size();
    if (expanded_ > kMostExpanded) {
      fail(start, "the file expands to more than " + common::format_size(kMostExpanded));
    }
    return result;
  }

  void warn_if_set(std::string_view text) {
    const std::string name{take_while(text, is_name_character)};
    const bool is_set = environment_.find(name) != nullptr || environment_.is_deferred(name);
    if (name.empty() || !is_set || ++warned_ > kMostWarnings) return;
    const std::string warning =
        file_.at(line_of(text),
                 key_ + ": $" + name + " stays as it is; write ${" + name + "} for its value");
    if (std::count(warnings_.begin(), warnings_.end(), warning) == 0) warnings_.push_back(warning);
  }

  const Source& file_;
  Environment& environment_;
  std::vector<std::string>& warnings_;
  std::string_view rest_;  // It ends with a newline, unless it is empty.
  std::string key_;
  std::string place_;
  std::size_t expanded_ = 0;
  std::size_t warned_ = 0;
};

}  // namespace

Environment::Environment(const std::vector<std::string>& inherited) {
  for (const std::string& entry : inherited) {
    std::string_view value = entry;
    const std::string name{take_line(value, '=')};
    if (inherited_.emplace(name, value).second) inherited_order_.push_back(name);
  }
}

void Environment::read(const Source& file, std::vector<std::string>& warnings) {
  Parser{file, *this, warnings}.parse();
}

void Environment::expand(const std::string& name, std::string_view text, const std::string& place) {
  const Source no_file{"", ""};
  std::vector<std::string> no_warnings;
  Parser{no_file, *this, no_warnings}.assign(name, text, place);
}

Variables Environment::given() const {
  Variables variables;
  for (const auto& [name, value] : given_) variables[name] = as_template(value);
  return variables;
}

std::vector<std::string> Environment::templates() const {
  std::vector<std::string> names;
  for (const auto& [name, value] : given_) {
    if (value.find(kDeferredMark) != std::string::npos) names.push_back(name);
  }
  return names;
}

const std::string* Environment::find(const std::string& name) const {
  for (const Variables* variables : {&given_, &inherited_}) {
    if (const auto found = variables->find(name); found != variables->end()) return &found->second;
  }
  return nullptr;
}

std::vector<std::string> Environment::entries() const {
  std::vector<std::string> entries;
  const auto add = [&](const std::string& name) {
    entries.push_back(name + '=' + as_template(*find(name)));
  };
  for (const std::string& name : inherited_order_) add(name);
  for (const auto& [name, value] : given_) {
    if (!inherited_.contains(name)) add(name);
  }
  return entries;
}

}  // namespace tether::files
