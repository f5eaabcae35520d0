#include "client/cli/args/parse.h"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <span>

#include "common/text.h"

namespace tether::cli {
namespace {

using common::in_quotes;

bool looks_like_option(const std::string& word) { return word.size() > 1 && word[0] == '-'; }

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options = command.options;
  options.insert(options.end(), global_options().begin(), global_options().end());
  return options;
}

[[noreturn]] void refuse_option(const std::string& word, const std::vector<Option>& known) {
  std::vector<std::string> names;
  names.reserve(known.size());
  for (const Option& option : known) names.push_back("--" + option.name);
  const std::string name = word.substr(0, word.find('='));
  throw UsageError("there is no option " + in_quotes(name) + common::did_you_mean(name, names));
}

// Takes the next word of a command's name.
void take_name_word(const std::vector<Command>& commands, Selection& selection,
                    const std::string& word) {
  const std::string before = selection.family.empty() ? "" : selection.family + " ";
  std::vector<std::string> candidates;
  for (const Command& command : commands) {
    if (command.name == before + word) {
      selection.command = &command;
      return;
    }
    if (command.name.starts_with(before + word + " ")) {
      selection.family = word;
      return;
    }
    if (command.hidden || !command.name.starts_with(before)) continue;
    const std::string rest = command.name.substr(before.size());
    candidates.push_back(rest.substr(0, rest.find(' ')));
  }
  throw UsageError("there is no command " + in_quotes(before + word) +
                   common::did_you_mean(word, candidates));
}

// Whether one of the words could be this option. CLI11 is slow to take in many.
bool may_be_among(const std::vector<std::string>& words, const Option& option) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return word.starts_with("--")
               ? word.substr(2).starts_with(option.name)
               : word.starts_with('-') && word.find(option.letter) != std::string_view::npos;
  });
}

void declare(CLI::App& app, const Option& option) {
  const std::string names =
      (option.letter != 0 ? std::string{'-', option.letter, ','} : "") + "--" + option.name;
  if (!option.needs_value()) {
    app.add_flag(names)->disable_flag_override(!option.may_omit_value());
  } else {
    app.add_option(names)->type_size(1)->expected(1)->allow_extra_args(false)->take_all();
  }
}

// The words that are not options, in order. They are not declared to CLI11 as operands, because it
// would then split a word such as "[a,b]".
std::vector<std::string> plain_words(const CLI::App& app, const Command& command) {
  std::vector<std::string> plain;
  bool options_ended = false;
  for (const std::string& word : app.remaining()) {
    if (!options_ended && word == "--") {
      options_ended = true;
      continue;
    }
    if (!options_ended && looks_like_option(word)) refuse_option(word, options_of(command));
    plain.push_back(word);
    options_ended = options_ended || command.takes_program;
  }
  return plain;
}

// Refuses `--name=`, since CLI11 would take the word after it for the value.
void refuse_empty_values(const std::vector<Option>& options, std::span<const std::string> words) {
  for (const std::string& word : words) {
    if (word == "--") return;
    for (const Option& option : options) {
      if (word == "--" + option.name + "=")
        throw UsageError("--" + option.name + " cannot be empty");
    }
  }
}

std::string reworded(const CLI::ArgumentMismatch& error) {
  std::string text = error.what();
  if (text.ends_with("missing")) return text.substr(0, text.find(':')) + " needs a value";
  if (text.ends_with("override")) return "--" + text.substr(0, text.find(' ')) + " takes no value";
  return text;
}

void check_operands(const Command& command, const Arguments& arguments) {
  if (arguments.operands.size() < command.operands.fewest) {
    const std::string& usage = command.operands.usage;
    const char* hint = usage.starts_with("TARGET")
                           ? "; a TARGET is a group's id or name, or GROUP/TASK"
                       : usage.starts_with("GROUP") ? "; a GROUP is an id or a name"
                                                    : "";
    throw UsageError(fmt::format("{} needs {}{}", command.name, usage, hint));
  }
  if (arguments.operands.size() > command.operands.most) {
    throw UsageError(in_quotes(arguments.operands[command.operands.most]) +
                     " is one argument too many for " + command.name);
  }
  // A group file names its commands, and so may the lines of a batch.
  const bool is_named_elsewhere = arguments.has("file") || arguments.has("each");
  const bool needs_program = command.takes_program && !command.program_is_optional;
  if (needs_program && arguments.program.empty() && !is_named_elsewhere) {
    throw UsageError(command.name + " needs a command to run, after \"--\"");
  }
}

}  // namespace

Selection select_command(const std::vector<Command>& commands,
                         const std::vector<std::string>& words) {
  Selection selection;
  auto word = words.begin();
  for (; word != words.end() && selection.command == nullptr; ++word) {
    if (*word == "--help" || *word == "-h" || *word == "help") {
      selection.help = true;
      selection.words.emplace_back("--help");
    } else if (*word == "--version") {
      return {.version = true};
    } else if (*word == "--json" || word->starts_with("--address=")) {
      selection.words.push_back(*word);
    } else if (*word == "--address") {
      if (word + 1 == words.end()) throw UsageError("--address needs a value");
      selection.words.push_back(*word);
      selection.words.push_back(*++word);
    } else if (looks_like_option(*word)) {
      throw UsageError("the option " + in_quotes(*word) + " cannot stand before a command's name");
    } else {
      take_name_word(commands, selection, *word);
    }
  }
  selection.words.insert(selection.words.end(), word, words.end());
  return selection;
}

Arguments parse_arguments(const Command& command, const std::vector<std::string>& words) {
  if (command.parse != nullptr) return command.parse(words);
  const std::vector<Option> options = options_of(command);
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  for (const Option& option : options) {
    if (may_be_among(words, option)) declare(app, option);
  }
  const CLI::Option* first_operand = nullptr;
  if (command.takes_program) {
    app.prefix_command();
    if (command.operands.most > 0) first_operand = app.add_option("operand")->expected(1);
  }
  try {
    app.parse(std::vector<std::string>{words.rbegin(), words.rend()});
  } catch (const CLI::ArgumentMismatch& error) {
    throw UsageError(reworded(error));
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }

  Arguments arguments;
  for (const Option& option : options) {
    const CLI::Option* given = app.get_option_no_throw("--" + option.name);
    if (given != nullptr && given->count() > 0) arguments.options[option.name] = given->results();
    if (option.letter != 0) arguments.letters[option.name] = option.letter;
  }
  if (arguments.has("help")) return arguments;
  if (first_operand != nullptr) arguments.operands = first_operand->results();
  (command.takes_program ? arguments.program : arguments.operands) = plain_words(app, command);
  refuse_empty_values(options, std::span{words}.first(words.size() - arguments.program.size()));
  check_operands(command, arguments);
  return arguments;
}

}  // namespace tether::cli
