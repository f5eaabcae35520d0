// The shells' scripts hold no knowledge of the commands: they ask `tether complete`.

#include <algorithm>
#include <set>
#include <sstream>

#include "client/cli/commands/commands.h"
#include "client/cli/output/console.h"
#include "common/text.h"
#include "tether/error.h"

namespace tether::cli {
namespace {

constexpr std::size_t kMostCompleted = 100;

constexpr const char* kBashScript = R"(# bash completion for tether
_tether() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do
    printf -v word %q "$word"
    COMPREPLY+=("$word")
  done < <(tether complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _tether tether
)";

constexpr const char* kZshScript = R"zsh(#compdef tether
_tether() {
  local -a found
  found=(${(f)"$(tether complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (($#found)); then compadd -a found; else compset -P 1 '--*='; _default; fi
}
if [[ $funcstack[1] == _tether ]]; then _tether "$@"; else compdef _tether tether; fi
)zsh";

constexpr const char* kFishScript = R"(# fish completion for tether
function __tether_complete
    set -l current (commandline -ct)
    tether complete -- (commandline -opc)[2..] "$current" 2>/dev/null
    and return
    set -l option (string match -r -- '^--[^=]*=' "$current"; or echo)
    printf '%s\n' $option(__fish_complete_path (string replace -r -- '^--[^=]*=' '' "$current"))
end
complete -c tether -f -a '(__tether_complete)'
)";

int completion(Invocation& invocation) {
  const std::string& shell = invocation.operands[0];
  if (shell != "bash" && shell != "zsh" && shell != "fish") {
    throw UsageError(common::in_quotes(shell) + " is none of bash, zsh and fish");
  }
  print(shell == "bash" ? kBashScript : shell == "zsh" ? kZshScript : kFishScript);
  return 0;
}

using Candidates = std::set<std::string>;

Candidates targets_like(Invocation& invocation, const std::string& word) {
  const Client& client = invocation.client({.start_daemon = false});
  Candidates found;
  if (const std::size_t slash = word.find('/'); slash != std::string::npos) {
    for (const TaskStatus& task : client.group(word.substr(0, slash)).status().tasks) {
      found.insert(word.substr(0, slash + 1) + task.name);
    }
    return found;
  }
  for (const GroupStatus& group : client.list({.limit = kMostCompleted})) {
    if (group.restricted) continue;
    found.insert(std::to_string(group.id));
    if (!group.name.empty()) found.insert(group.name);
  }
  return found;
}

// What the option's value could be. With none, the shell offers files.
Candidates values_of(Invocation& invocation, const Option& option, const std::string& word) {
  if (option.value == "GROUP") return targets_like(invocation, word);
  Candidates found;
  if (option.name == "queue") {
    for (const QueueStatus& queue : invocation.client({.start_daemon = false}).queues()) {
      found.insert(queue.name);
    }
  }
  // In "D|auto|off", the words in lower case stand for themselves.
  for (const std::string& choice : common::split(option.value, '|')) {
    if (!choice.empty() && choice[0] >= 'a' && choice[0] <= 'z') found.emplace(choice);
  }
  return found;
}

// `typed` is what follows the command's name. Its last word is the one to complete.
Candidates after_name(Invocation& invocation, const Command& command,
                      const std::vector<std::string>& typed) {
  std::vector<Option> options = command.options;
  options.insert(options.end(), global_options().begin(), global_options().end());
  if (std::count(typed.begin(), typed.end() - 1, "--") > 0) return {};
  const std::string before = typed.size() > 1 ? typed[typed.size() - 2] : "";
  Candidates found;
  for (const Option& option : options) {
    if (option.needs_value() &&
        (before == "--" + option.name || before == std::string{'-', option.letter})) {
      return values_of(invocation, option, typed.back());
    }
    if (const std::string start = "--" + option.name + "="; typed.back().starts_with(start)) {
      found.clear();
      for (const std::string& value :
           values_of(invocation, option, typed.back().substr(start.size()))) {
        found.insert(start + value);
      }
      return found;
    }
    found.insert("--" + option.name);
  }
  if (typed.back().starts_with('-')) return found;
  const std::string& usage = command.operands.usage;
  if (usage == "SHELL") return {"bash", "fish", "zsh"};
  if (std::count(typed.begin(), typed.end() - 1, "--logs") > 0) return {};
  const bool takes_group = usage.find("GROUP") != std::string::npos || usage.starts_with("TARGET");
  return takes_group ? targets_like(invocation, typed.back()) : Candidates{};
}

Candidates candidates_after(Invocation& invocation, std::vector<std::string> words) {
  // Global options may come first.
  while (words.size() > 1 && words[0].starts_with("--")) {
    words.erase(words.begin(),
                words.begin() + (words[0] == "--address" && words.size() > 2 ? 2 : 1));
  }
  Candidates found;
  for (const Command& command : all_commands()) {
    if (command.hidden) continue;
    std::istringstream name{command.name};
    auto typed = words.begin();
    std::string part;
    while (name >> part && typed + 1 != words.end() && part == *typed) ++typed;
    if (!name) return after_name(invocation, command, {typed, words.end()});
    if (typed + 1 == words.end()) found.insert(part);
  }
  return found;
}

// bash cuts the words of a command line at "=" and ":", and gives those as words of their own.
std::vector<std::string> rejoined(const std::vector<std::string>& pieces) {
  std::vector<std::string> words;
  bool is_cut = false;
  for (const std::string& piece : pieces) {
    const bool is_mark = !words.empty() && (piece == "=" || piece == ":");
    if (!is_mark && !is_cut) words.emplace_back();
    words.back() += piece;
    is_cut = is_mark;
  }
  return words;
}

int complete(Invocation& invocation) {
  const std::vector<std::string> words = rejoined(invocation.program);
  // The shell replaces only what follows its last cut.
  const std::string& piece = invocation.program.back();
  const std::size_t kept = words.back().size() - (piece == "=" || piece == ":" ? 0 : piece.size());
  std::string text;
  for (const std::string& candidate : candidates_after(invocation, words)) {
    if (candidate.starts_with(words.back())) text += candidate.substr(kept) + "\n";
  }
  print(text);
  return text.empty() ? kExitFailed : 0;
}

}  // namespace

Command completion_command() {
  return {
      .name = "completion",
      .summary = "Print a completion script for bash, zsh or fish",
      .operands = {"SHELL", 1, 1},
      .examples = {{"source <(tether completion bash)", "Complete commands, options and groups"}},
      .run = completion};
}

Command complete_command() {
  return {.name = "complete",
          .summary = "Print what the last of these words could become",
          .takes_program = true,
          .hidden = true,
          .run = complete};
}

}  // namespace tether::cli
