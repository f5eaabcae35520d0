#include "client/files/value.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>
#include <span>

#include "common/shell.h"
#include "common/signals.h"
#include "common/text.h"
#include "common/units.h"

namespace tether::files {
namespace {

using common::in_quotes;

constexpr int kDeepest = 8;
constexpr std::size_t kMostDots = 2000;

// What other tools, or our own flags, call some of the keys.
constexpr std::pair<std::string_view, const char*> kSynonyms[] = {
    {"autorestart", "restart"},  {"cleanups", "cleanup"}, {"cmd", "command"},
    {"depends_on", "after"},     {"directory", "cwd"},    {"environment", "env"},
    {"healthcheck", "ready"},    {"items", "each"},       {"keep_going", "on_failure"},
    {"max_parallel", "jobs"},    {"needs", "after"},      {"numprocs", "replicas"},
    {"processes", "tasks"},      {"requires", "after"},   {"services", "tasks"},
    {"task_timeout", "timeout"}, {"type", "kind"},        {"working_dir", "cwd"}};

// "a, b and c".
std::string listed(std::span<const std::string> words, std::string_view conjunction) {
  if (words.size() == 1) return words.front();
  return fmt::format("{} {} {}", fmt::join(words.first(words.size() - 1), ", "), conjunction,
                     words.back());
}

std::string advice_for(const std::string& key, const Value::Keys& keys) {
  for (const auto& [theirs, ours] : kSynonyms) {
    if (key == theirs && keys.contains(ours)) return "; did you mean " + in_quotes(ours) + "?";
  }
  std::vector<std::string> names;
  for (const auto& [name, reader] : keys) names.push_back(name);
  const std::string guess = common::did_you_mean(key, names);
  return guess.empty() ? "; the keys here are " + listed(names, "and") : guess;
}

// toml++ recurses once for each part of a dotted key, and sets no limit on them.
void refuse_endless_keys(const Source& file) {
  std::size_t line = 1;
  std::size_t dots = 0;
  for (const char c : file.text()) {
    if (c == '\n') ++line;
    if (c == '\n' || c == '=' || c == ',') dots = 0;
    if (c == '.' && ++dots > kMostDots) file.fail(line, "a key or value has over 2,000 dots");
  }
}

}  // namespace

class Converter {
 public:
  Converter(const Source& file, const std::string& folder) : file_(file), folder_(folder) {
    for (std::string_view rest = file.text(); !rest.empty();) lines_.push_back(take_line(rest));
  }

  void convert(const toml::node& node, Value& value, int depth) const {
    value.file_ = &file_;
    value.folder_ = &folder_;
    if (depth > kDeepest) value.fail("this is nested deeper than any key of a group file");
    if (const toml::table* table = node.as_table()) {
      convert_table(*table, value, depth);
    } else if (const toml::array* array = node.as_array()) {
      value.type_ = Value::Type::array;
      for (const toml::node& element : *array) {
        Value& child = value.children_.emplace_back();
        child.line_ = element.source().begin.line;
        child.key_path_ = value.key_path_;
        convert(element, child, depth + 1);
      }
    } else {
      convert_scalar(node, value);
    }
  }

 private:
  void convert_table(const toml::table& table, Value& value, int depth) const {
    std::vector<std::pair<const toml::key*, const toml::node*>> entries;
    for (const auto& [key, node] : table) entries.emplace_back(&key, &node);
    std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
      return a.first->source().begin < b.first->source().begin;
    });
    for (const auto& [key, node] : entries) {
      Value& child = value.children_.emplace_back();
      child.line_ = key->source().begin.line;
      child.key_ = key->str();
      child.key_path_ = (value.key_path_.empty() ? "" : value.key_path_ + ".") +
                        common::shorten(child.key_, kLongestName);
      convert(*node, child, depth + 1);
    }
  }

  void convert_scalar(const toml::node& node, Value& value) const {
    if (node.is_string()) {
      value.type_ = Value::Type::string;
      value.text_ = node.as_string()->get();
      if (value.text_.find('\0') != std::string::npos) value.fail("it may not hold a NUL");
      return;
    }
    value.type_ = node.is_integer()          ? Value::Type::integer
                  : node.is_floating_point() ? Value::Type::real
                  : node.is_boolean()        ? Value::Type::boolean
                                             : Value::Type::time;
    value.integer_ = node.value_exact<std::int64_t>().value_or(0);
    value.real_ = node.is_integer() ? static_cast<double>(value.integer_) : node.value_or(0.0);
    value.text_ = node.is_integer()   ? std::to_string(value.integer_)
                  : node.is_boolean() ? (node.as_boolean()->get() ? "true" : "false")
                                      : as_written(node.source().begin);
  }

  // A number's text in the file, so that the version 3.10 does not become 3.1.
  std::string as_written(toml::source_position place) const {
    std::string_view rest = lines_.at(place.line - 1);
    for (unsigned column = 1; column < place.column && !rest.empty(); ++column) {
      do rest.remove_prefix(1);
      while (!rest.empty() && common::is_utf8_continuation(rest[0]));
    }
    return std::string{rest.substr(0, rest.find_first_of(" \t,]}#"))};
  }

  const Source& file_;
  const std::string& folder_;
  std::vector<std::string_view> lines_;
};

Value Value::parse(const Source& file, const std::string& folder) {
  refuse_endless_keys(file);
  Value root;
  try {
    Converter{file, folder}.convert(toml::parse(file.text()), root, 0);
  } catch (const toml::parse_error& error) {
    const std::string description{error.description()};
    const bool is_bare = description.find("could not determine value type") != std::string::npos ||
                         description.find("parsing boolean") != std::string::npos ||
                         description.find("parsing floating-point") != std::string::npos ||
                         description.find("parsing decimal integer") != std::string::npos ||
                         description.find("comment or whitespace") != std::string::npos;
    file.fail(error.source().begin.line,
              "this is not TOML: " + description +
                  (is_bare ? R"(; text, such as "30s" or a command, goes in quotes)" : ""));
  }
  return root;
}

void Value::override_with(Value later) {
  // `retries` is short for the other two, so the later spelling wins. At the top of a file,
  // `max_restarts` is the group's.
  const bool is_task = key_path_ == "tasks." + key_;
  std::erase_if(children_, [&](const Value& entry) {
    const bool is_most = is_task && entry.key_ == "max_restarts";
    if (!is_task && !key_path_.empty()) return false;
    if (entry.key_ == "retries") return later.find("restart") != nullptr;
    return (entry.key_ == "restart" || is_most) && later.find("retries") != nullptr;
  });
  for (Value& entry : later.children_) {
    const auto known = std::ranges::find(children_, entry.key_, &Value::key_);
    if (known == children_.end()) {
      children_.push_back(std::move(entry));
    } else if (known->is_table() && entry.is_table()) {
      known->override_with(std::move(entry));
    } else {
      *known = std::move(entry);
    }
  }
}

std::string Value::place() const {
  return file_->at(line_, key_path_.empty() ? "" : key_path_ + ": ");
}

void Value::fail(const std::string& problem) const { throw FileError(place() + problem); }

std::string Value::described() const {
  if (type_ == Type::array) return "an array";
  if (type_ == Type::table) return "a table";
  return is_string() ? in_quotes(text_) : text_;
}

void Value::expected(const std::string& what) const {
  fail(fmt::format("must be {}, not {}", what, described()));
}

bool Value::boolean() const {
  if (type_ != Type::boolean) expected("true or false, without quotes");
  return text_ == "true";
}

std::int64_t Value::integer(std::int64_t lowest, std::int64_t highest) const {
  if (!is_integer() || integer_ < lowest || integer_ > highest) {
    expected(fmt::format("a whole number from {} to {}{}", lowest, highest,
                         is_string() ? ", without quotes" : ""));
  }
  return integer_;
}

unsigned Value::count(unsigned lowest) const {
  return static_cast<unsigned>(integer(lowest, 1'000'000));
}

double Value::positive_number() const {
  if (!std::isfinite(real_) || real_ <= 0) expected("a number above 0, such as 2 or 0.5");
  return real_;
}

const std::string& Value::string() const {
  if (!is_string()) expected("a string, in quotes");
  if (text_.empty()) fail("it cannot be empty");
  return word();
}

const std::string& Value::word() const {
  if (type_ == Type::array || type_ == Type::table || type_ == Type::time) {
    expected("a string, in quotes");
  }
  if (text_.size() > kLongestArgument) fail(too_long("it", text_.size(), kLongestArgument));
  return text_;
}

Duration Value::duration() const {
  if (const auto parsed = common::parse_duration(text_)) return *parsed;
  expected(R"(a duration of up to ten years, such as "500ms", "30s" or "1h30m")");
}

Duration Value::positive_duration() const {
  if (duration() == Duration{}) fail("must be more than 0; leave it out to set no limit");
  return duration();
}

std::uint64_t Value::size() const {
  if (const auto parsed = common::parse_size(text_); parsed && *parsed > 0) return *parsed;
  expected(R"(a size above 0, such as "512M" or "2G")");
}

int Value::signal() const {
  if (const auto parsed = common::parse_signal(text_)) return *parsed;
  expected(R"(a signal, such as "SIGINT" or "QUIT")");
}

std::size_t Value::choice(const std::vector<std::string>& words) const {
  const auto found = std::ranges::find(words, text_);
  if (is_string() && found != words.end()) return found - words.begin();
  std::vector<std::string> quoted;
  std::ranges::transform(words, std::back_inserter(quoted), in_quotes);
  fail(fmt::format("must be {}, not {}{}", listed(quoted, "or"), described(),
                   common::did_you_mean(text_, words)));
}

const std::string& Value::name() const {
  check_name(string());
  return text_;
}

std::vector<std::string> Value::names() const {
  std::vector<std::string> list;
  std::set<std::string> seen;
  for (const Value* element : elements()) {
    const std::string& text = element->is_integer() ? element->word() : element->string();
    if (seen.insert(text).second) list.push_back(text);
  }
  return list;
}

std::string Value::path() const {
  if (string().starts_with("~/")) fail("~ is not expanded; write the whole path");
  return std::filesystem::path{*folder_} / text_;
}

std::string Value::shown_path() const {
  return std::filesystem::path{file_->path()}.parent_path() / string();
}

std::vector<std::string> Value::command() const {
  std::vector<std::string> argv;
  if (is_string()) {
    if (string().find_first_not_of(" \t\n") == std::string::npos) fail("it is blank");
    argv = common::shell_command(text_, common::find_bash());
    // The shell may get a few bytes more than were written.
    const std::size_t limit = kLongestArgument + text_.size() - argv.back().size();
    if (text_.size() > limit) fail(too_long("such a command", text_.size(), limit));
    return argv;
  }
  if (!is_array()) expected("a string for the shell, or an array of arguments");
  for (const Value* element : elements()) argv.push_back(element->word());
  if (argv.empty() || argv[0].empty()) fail("it must begin with a program");
  return argv;
}

const std::string& Value::variable() const {
  const std::size_t size = key_.size() + 1 + word().size();
  check_variable(key_);
  if (size > kLongestArgument) fail(too_long("KEY=VALUE", size, kLongestArgument));
  return text_;
}

void Value::check_name(const std::string& text) const {
  if (text.empty() || text.size() > kLongestName || text.find('/') != std::string::npos ||
      common::printable(text) != text) {
    fail(in_quotes(text) + R"( is no name: 1 to 128 bytes, without "/" or control codes)");
  }
}

void Value::check_variable(const std::string& text) const {
  if (text.empty() || text.find_first_of(std::string_view{"=\0", 2}) != std::string::npos) {
    fail(in_quotes(text) + " cannot name a variable");
  }
}

std::vector<const Value*> Value::elements() const {
  if (!is_array()) return {this};
  std::vector<const Value*> elements;
  elements.reserve(children_.size());
  for (const Value& child : children_) elements.push_back(&child);
  return elements;
}

const std::vector<Value>& Value::entries() const {
  if (type_ != Type::table) expected("a table, such as { key = value }");
  return children_;
}

const Value* Value::find(std::string_view key) const {
  for (const Value& entry : entries()) {
    if (entry.key_ == key) return &entry;
  }
  return nullptr;
}

void Value::read(const Keys& keys) const {
  for (const Value& entry : entries()) {
    const auto reader = keys.find(entry.key_);
    if (reader == keys.end()) entry.fail("there is no such key" + advice_for(entry.key_, keys));
    reader->second(entry);
  }
}

}  // namespace tether::files
