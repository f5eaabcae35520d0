#include "client/cli/torchrun/command_line.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "common/parse_number.h"
#include "common/text.h"
#include "common/variables.h"

namespace tether::cli::torchrun {
namespace {

// To torchrun an empty value of these is the same as none. Scripts give one with an unset variable.
bool may_be_empty(const std::string& name) {
  static const std::set<std::string> names{"rdzv-endpoint",
                                           "rdzv-id",
                                           "rdzv-conf",
                                           "log-dir",
                                           "local-addr",
                                           "local-ranks-filter",
                                           "duplicate-stdout-filters",
                                           "duplicate-stderr-filters"};
  return names.contains(name);
}

std::string variable_for(const Option& option) {
  std::string name = "PET_" + option.name;
  for (char& c : name) c = c == '-' ? '_' : std::toupper(c);
  return name;
}

void take_pet_variables(Arguments& arguments) {
  for (const Option& option : options()) {
    // torchrun has no variable for these two.
    if (option.name == "logs-specs" || option.name == "numa-binding") continue;
    const std::string name = variable_for(option);
    const std::string value = common::variable(name.c_str());
    if (value.empty()) continue;
    if (option.value.empty()) {
      const std::optional<int> number = common::parse_number<int>(value);
      if (!number) throw UsageError(name + ": " + common::in_quotes(value) + " is neither 0 nor 1");
      if (*number == 0) continue;
    }
    arguments.options[option.name] = {value};
  }
}

const Option& find_long(const std::string& typed, const std::vector<Option>& others) {
  std::string name = typed.substr(2);
  std::ranges::replace(name, '_', '-');
  std::vector<std::string> known;
  for (const std::vector<Option>* list : {&options(), &others}) {
    for (const Option& option : *list) {
      if (option.name == name) return option;
      known.push_back("--" + option.name);
    }
  }
  const Option* found = nullptr;
  for (const Option& option : options()) {
    if (!option.name.starts_with(name)) continue;
    if (found != nullptr) {
      throw UsageError(fmt::format("{} could be --{} or --{}", common::in_quotes(typed),
                                   found->name, option.name));
    }
    found = &option;
  }
  if (found != nullptr) return *found;
  throw UsageError("there is no option " + common::in_quotes(typed) +
                   common::did_you_mean("--" + name, known));
}

// An option, and the value that is in the same word.
std::pair<const Option*, std::optional<std::string>> read_word(const std::string& word,
                                                               const std::vector<Option>& others) {
  if (word == "-h") return {&find_long("--help", others), std::nullopt};
  if (word.starts_with("--")) {
    const std::size_t equals = word.find('=');
    const Option* option = &find_long(word.substr(0, equals), others);
    if (equals == std::string::npos) return {option, std::nullopt};
    return {option, word.substr(equals + 1)};
  }
  const auto found = std::ranges::find(options(), word[1], &Option::letter);
  if (found == options().end()) throw UsageError("there is no option " + common::in_quotes(word));
  if (word.size() == 2) return {&*found, std::nullopt};
  return {&*found, word.substr(word[2] == '=' ? 3 : 2)};
}

}  // namespace

const std::vector<Option>& options() {
  static const std::vector<Option> all{
      {"nproc-per-node", 0, "N|gpu|cpu|auto", "How many ranks this node runs (1)"},
      {"standalone", 0, "", "Run on this node alone, on a free port"},
      {"nnodes", 0, "N|MIN:MAX", "How many nodes there are (1)"},
      {"node-rank", 0, "R", "With the static backend: this node's place (0)"},
      {"master-addr", 0, "HOST", "With the static backend: node 0 (127.0.0.1)"},
      {"master-port", 0, "PORT", "With the static backend: MASTER_PORT (29500)"},
      {"rdzv-backend", 0, "NAME", "static, c10d, etcd or etcd-v2 (static)"},
      {"rdzv-endpoint", 0, "HOST:PORT", "Where the nodes meet"},
      {"rdzv-id", 0, "ID", "The job's name"},
      {"rdzv-conf", 0, "KEY=VALUE,...", "Settings of the meeting, such as join_timeout"},
      {"local-addr", 0, "HOST", "Where the others reach this node"},
      {"max-restarts", 0, "N", "Start all ranks again when one fails, at most N times"},
      {"role", 0, "NAME", "ROLE_NAME (default)"},
      {"module", 'm', "", "SCRIPT is a module, as for python -m"},
      {"no-python", 0, "", "SCRIPT is a program"},
      {"run-path", 0, "", "SCRIPT is a Python file, whatever the two above say"},
      {"log-dir", 0, "DIR", "Make a folder for this run's logs here"},
      {"redirects", 'r', "STREAMS", "Write to files only: 1 stdout, 2 stderr, 3 both, or 0:1,1:3"},
      {"tee", 't', "STREAMS", "Write to files, and show it too"},
      {"local-ranks-filter", 0, "R,...", "Show the output of these local ranks only"},
      {"numa-binding", 0, "MODE", "node, socket, exclusive or core-complex"},
      {"virtual-local-rank", 0, "", "Each rank sees one GPU, and LOCAL_RANK is 0"},
      {"shutdown-timeout", 0, "SECONDS", "Time from SIGTERM to SIGKILL (30)"},
      {"signals-to-handle", 0, "SIG,...", "Only those that `tether run` handles anyway"},
      {"monitor-interval", 0, "SECONDS", "Ignored"},
      {"start-method", 0, "NAME", "Ignored"},
      {"event-log-handler", 0, "NAME", "Only null"},
      {"logs-specs", 0, "NAME", "Only default"},
      {"duplicate-stdout-filters", 0, "TEXT,...", "Refused"},
      {"duplicate-stderr-filters", 0, "TEXT,...", "Refused"}};
  return all;
}

Arguments parse(const std::vector<std::string>& words, const std::vector<Option>& others) {
  Arguments arguments;
  take_pet_variables(arguments);
  auto word = words.begin();
  for (; word != words.end() && word->size() > 1 && word->starts_with('-') && *word != "--";
       ++word) {
    auto [option, value] = read_word(*word, others);
    if (option->value.empty() && value) throw UsageError("--" + option->name + " takes no value");
    if (option->needs_value() && !value) {
      if (word + 1 == words.end() || word[1].starts_with("--")) {
        throw UsageError("--" + option->name + " needs a value");
      }
      value = *++word;
    }
    arguments.options[option->name].push_back(value.value_or("true"));
    if (value == "" && may_be_empty(option->name)) arguments.options.erase(option->name);
  }
  arguments.program.assign(word, words.end());
  // argparse drops a "--" before the script, or else one just after it.
  std::vector<std::string>& program = arguments.program;
  const auto dashes = std::ranges::find(program, "--");
  if (dashes != program.end() && dashes - program.begin() < 2) program.erase(dashes);
  if (program.empty() && !arguments.has("help")) throw UsageError("torchrun needs a script to run");
  return arguments;
}

}  // namespace tether::cli::torchrun
