#include "client/cli/batch/command_warnings.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <optional>

#include "common/batch/item_command.h"
#include "common/shell.h"
#include "common/text.h"

namespace tether::cli {
namespace {

// A program that takes its code as an argument.
struct Interpreter {
  const char* name;      // A pattern.
  const char* option;    // A pattern for the option before the code.
  const char* argument;  // How that code gets at its first argument. Empty for a POSIX shell.
};

constexpr std::array<Interpreter, 7> kInterpreters{
    {{"(a|ba|da|k|mk|z)?sh", "-[a-z]*c[a-z]*", ""},
     {"fish|t?csh", "-[a-z]*c", "$argv[1]"},
     {"python[0-9.]*", "-[A-Za-z]*c", "sys.argv[1]"},
     {"perl|ruby", "-[a-z]*[eE]", "ARGV[0]"},
     {"node(js)?", "-[ep]|--eval", "process.argv[1]"},
     {"Rscript", "-e", "commandArgs(TRUE)[1]"},
     {"php", "-r", "$argv[1]"}}};

struct Script {
  const Interpreter* interpreter;
  std::size_t program;  // These two are places in the command.
  std::size_t code;
};

std::vector<common::Placeholder> texts_in(const std::string& word, bool has_columns) {
  std::vector<common::Placeholder> places = common::placeholders_in(word, has_columns);
  std::erase_if(places, [](const common::Placeholder& place) { return !place.is_text(); });
  return places;
}

// The interpreter may come after a wrapper, such as env, nice or timeout.
std::optional<Script> script_with_item(const TaskSpec& task) {
  const std::vector<std::string>& words = task.command;
  for (std::size_t code = 2; code < words.size(); ++code) {
    if (!words[code - 1].starts_with('-') || texts_in(words[code], task.columns).empty()) continue;
    for (const Interpreter& interpreter : kInterpreters) {
      if (!re2::RE2::FullMatch(words[code - 1], interpreter.option)) continue;
      const re2::RE2 path{fmt::format("(.*/)?({})", interpreter.name)};
      for (std::size_t program = code - 1; program-- > 0;) {
        if (re2::RE2::FullMatch(words[program], path)) return Script{&interpreter, program, code};
      }
    }
  }
  return std::nullopt;
}

// The quote that is open at the end of `script`, or 0.
char open_quote(std::string_view script) {
  char quote = 0;
  for (std::size_t i = 0; i < script.size(); ++i) {
    if (script[i] == '\\' && quote != '\'') {
      ++i;
    } else if (script[i] == quote) {
      quote = 0;
    } else if (quote == 0 && (script[i] == '\'' || script[i] == '"')) {
      quote = script[i];
    }
  }
  return quote;
}

// The same command, with the script's placeholders as its arguments.
std::vector<std::string> with_arguments(const TaskSpec& task, const Script& script) {
  std::vector<std::string> words = task.command;
  if (script.code + 1 == words.size()) words.emplace_back("sh");  // It becomes $0.
  const std::string& unsafe = task.command[script.code];
  std::string safe;
  std::size_t copied = 0;
  for (const common::Placeholder& place : texts_in(unsafe, task.columns)) {
    const std::string mark = unsafe.substr(place.at, place.size);
    auto argument = std::find(words.begin() + script.code + 2, words.end(), mark);
    if (argument == words.end()) argument = words.insert(argument, mark);
    const std::size_t number = argument - words.begin() - script.code - 1;
    const char quote = open_quote(std::string_view{unsafe}.substr(0, place.at));
    safe += unsafe.substr(copied, place.at - copied);
    safe += quote == '"'    ? fmt::format("${{{}}}", number)
            : quote == '\'' ? fmt::format("'\"${{{}}}\"'", number)
            : number > 9    ? fmt::format("\"${{{}}}\"", number)
                            : fmt::format("\"${}\"", number);
    copied = place.at + place.size;
  }
  words[script.code] = safe + unsafe.substr(copied);
  return words;
}

std::string script_warning(const TaskSpec& task, const Script& script) {
  const std::string& code = task.command[script.code];
  const common::Placeholder first = texts_in(code, task.columns).front();
  const std::string mark = code.substr(first.at, first.size);
  const std::string danger =
      fmt::format("{} stands in the script of `{} {}`, which would run a part of an item as code",
                  mark, task.command[script.program], task.command[script.code - 1]);
  if (*script.interpreter->argument != '\0') {
    return fmt::format("{}; put {} after the script, and read {} there", danger, mark,
                       script.interpreter->argument);
  }
  return fmt::format("{}; the safe form is: {}", danger,
                     common::shorten(common::command_line(with_arguments(task, script)), 500));
}

// Only {1} is looked for, since any command with columns has it, while a{2} is a usual pattern.
bool names_a_column(const std::string& word) {
  return std::ranges::any_of(common::placeholders_in(word, true), [&](const auto& place) {
    return place.column == 1 && (place.at == 0 || word[place.at - 1] != '@');  // As in HEAD@{1}.
  });
}

}  // namespace

std::vector<std::string> command_warnings(const TaskSpec& task) {
  std::vector<std::string> warnings;
  if (task.items.empty()) return warnings;
  if (const std::optional<Script> script = script_with_item(task)) {
    warnings.push_back(script_warning(task, *script));
  }
  if (!task.columns && std::ranges::any_of(task.command, names_a_column)) {
    warnings.emplace_back(
        "{1} is a column only with --colsep or a second --each, so here it is passed on as it is; "
        "{} is the item");
  }
  return warnings;
}

}  // namespace tether::cli
