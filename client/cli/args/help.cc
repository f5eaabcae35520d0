#include "client/cli/args/help.h"

#include <fmt/format.h>

#include "client/cli/output/table.h"

namespace tether::cli {
namespace {

std::string section(const std::string& title, const Table& table) {
  return fmt::format("\n{}:\n{}", title, table.render());
}

void add_options(Table& table, const std::vector<Option>& options) {
  for (const Option& option : options) {
    const std::string letter =
        option.letter != 0 ? std::string{'-', option.letter, ',', ' '} : "    ";
    table.add({"", letter + option.usage(), option.help});
  }
}

std::string examples_section(const std::vector<Example>& examples) {
  std::string text = "\nExamples:\n";
  for (const Example& example : examples) {
    text += fmt::format("  # {}\n  {}\n", example.purpose, example.line);
  }
  return text;
}

}  // namespace

std::string overview(const std::vector<Command>& commands, const std::string& family) {
  Table names;
  std::vector<Example> examples;
  for (const Command& command : commands) {
    if (!command.hidden && command.name.starts_with(family)) {
      names.add({"", command.name, command.summary});
      if (!command.examples.empty()) examples.push_back(command.examples.front());
    }
  }
  if (!family.empty()) {
    return "Usage: tether " + family + " COMMAND [OPTIONS]\n" + section("Commands", names) +
           examples_section(examples);
  }
  Table options;
  add_options(options, global_options());
  add_options(options, {{"version", 0, "", "Show the version"}});
  return "Usage: tether COMMAND [OPTIONS]\n\n"
         "Runs groups of tasks that start together and end together, and leaves nothing behind.\n" +
         section("Commands", names) + section("Options", options) +
         examples_section(
             {{"tether run -n 4 -- python train.py", "Run four ranks; if one fails, stop the rest"},
              {"tether submit --name nightly -- make test", "Run in the background"},
              {"tether logs -f nightly", "Watch it"}}) +
         "\n`tether COMMAND --help` tells more.\n";
}

std::string synopsis(const Command& command) {
  std::string text = "tether " + command.name + " [OPTIONS]";
  if (!command.operands.usage.empty()) text += " " + command.operands.usage;
  if (command.takes_program) text += command.program_is_optional ? " [-- CMD...]" : " -- CMD...";
  return text;
}

std::string help(const Command& command) {
  std::string text = fmt::format("Usage: {}\n\n{}.\n", synopsis(command), command.summary);
  if (!command.details.empty()) text += "\n" + command.details + "\n";
  Table options;
  add_options(options, command.options);
  add_options(options, global_options());
  text += section("Options", options);
  return command.examples.empty() ? text : text + examples_section(command.examples);
}

}  // namespace tether::cli
