#include "client/cli/args/help.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "client/cli/output/table.h"
#include "common/text.h"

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

// A longer list of options is sorted under these titles.
constexpr std::size_t kLongestPlainList = 20;
constexpr std::pair<std::string_view, std::string_view> kTopics[] = {
    {"Common options",
     "replicas file each jobs keep-going name timeout stall log-dir env cwd tty stdin quiet "
     "wait-ready dry-run"},
    {"Output", "show group-output keep-order no-names raw"},
    {"Batches and files", "null colsep min-free-memory only env-file watch"},
    {"Hangs and time limits",
     "stall-floor stall-match on-stall heartbeat ready-timeout task-timeout"},
    {"Failures and restarts", "retries max-restarts max-same-failures again-on settle requeue"},
    {"Stopping", "grace stop-signal stop-scope"},
    {"Waiting to start", "queue priority after at delay"},
    {"GPUs and limits", "gpus numa-binding memory cpus max-processes"},
    {"Several machines",
     "rendezvous nodes node-rank node-address rendezvous-timeout rendezvous-lease"}};

// Moves those of `options` that have one of these names to the result, in the order of the names.
std::vector<Option> take_named(std::vector<Option>& options, std::string_view names) {
  std::vector<Option> taken;
  for (const std::string& name : common::split(names, ' ')) {
    const auto found = std::ranges::find(options, name, &Option::name);
    if (found == options.end()) continue;
    taken.push_back(std::move(*found));
    options.erase(found);
  }
  return taken;
}

std::string option_sections(const Command& command) {
  std::vector<Option> rest = command.options;
  std::string text;
  if (rest.size() > kLongestPlainList && command.parse == nullptr) {
    for (const auto& [title, names] : kTopics) {
      const std::vector<Option> taken = take_named(rest, names);
      Table table;
      add_options(table, taken);
      if (!taken.empty()) text += section(std::string{title}, table);
    }
  }
  Table others;
  add_options(others, rest);
  add_options(others, global_options());
  return text + section(text.empty() ? "Options" : "Other options", others);
}

// Fills each paragraph into lines that fit a terminal.
std::string wrapped(const std::string& prose) {
  constexpr std::size_t kWidth = 80;
  std::string text;
  std::string line;
  for (const std::string& source : common::split(prose + "\n", '\n')) {
    if (source.empty()) text += std::exchange(line, "") + "\n\n";
    for (const std::string& word : common::split(source, ' ')) {
      if (!line.empty() && line.size() + word.size() >= kWidth)
        text += std::exchange(line, "") + "\n";
      line += (line.empty() ? "" : " ") + word;
    }
  }
  text.pop_back();
  return text;
}

std::string terms_in(const std::string& operands) {
  if (operands.find("TARGET") != std::string::npos) {
    return "\nA TARGET is a group's id or name, or one of its tasks, as in 7/rank.2.\n";
  }
  return operands.find("GROUP") != std::string::npos ? "\nA GROUP is an id or a name.\n" : "";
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
         "Runs groups of tasks that start together and end together, and leaves nothing behind.\n"
         "A task is one command, with all the processes that it starts. A group is the tasks\n"
         "that one `run` or `submit` makes, and is known by its id or its name.\n" +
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
  if (!command.details.empty()) text += "\n" + wrapped(command.details);
  text += terms_in(command.operands.usage);
  if (!command.examples.empty()) text += examples_section(command.examples);
  return text + option_sections(command);
}

}  // namespace tether::cli
