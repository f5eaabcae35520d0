#include "common/shell.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <span>

namespace tether::common {
namespace {

constexpr auto kNone = std::string_view::npos;

// What `exec` cannot run, because it is the shell's own, in dash or in Bash. Where a program has
// the same name, as with `echo`, it need not behave the same.
constexpr std::string_view kShellWords =
    " ! . : [ [[ { } alias bg break builtin case cd chdir command continue declare do done echo "
    "elif"
    " else esac eval exec exit export false fg fi for function getopts hash if jobs kill let local"
    " printf pwd read readonly return set shift shopt source test then time times trap true type"
    " typeset ulimit umask unalias unset until wait while ";

// What Bash has built in, and dash does not.
constexpr std::string_view kBashWords =
    " [[ declare disown function let popd pushd shopt source typeset ";

constexpr std::string_view kOperators = ";|&()\n";
// Linux's limit on one argument.
constexpr std::size_t kLongestScript = (128 << 10) - 1;

bool is_among(std::string_view word, std::string_view list) {
  return !word.empty() && list.find(' ' + std::string{word} + ' ') != kNone;
}

// The length of the ${…}, $(…) or `…` that `text` begins with. Nothing if only a shell could tell.
std::optional<std::size_t> expansion_length(std::string_view text) {
  const char open = text[0] == '`' ? '`' : text[1];
  const char close = open == '(' ? ')' : open == '{' ? '}' : '`';
  int depth = 1;
  for (std::size_t at = open == '`' ? 1 : 2; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (rest[0] == close && --depth == 0) return at + 1;
    if (open == '(' ? rest[0] == '(' : open == '{' && rest.starts_with("${")) ++depth;
    const bool may_hide_the_end =
        std::string_view{"'\"`\\\n"}.find(rest[0]) != kNone ||
        (open == '{' ? rest.starts_with("$(")
                     : rest[0] == '#' || rest.starts_with("${") || rest.starts_with("case"));
    if (may_hide_the_end) break;
  }
  return std::nullopt;
}

// The length of the word that `text` begins with, which ends at white space or at an operator other
// than a redirection. Nothing if its end is uncertain.
std::optional<std::size_t> word_length(std::string_view text) {
  char quote = 0;
  std::size_t at = 0;
  for (; at < text.size() && (quote != 0 || (text[at] != ' ' && text[at] != '\t')); ++at) {
    const char c = text[at];
    const std::string_view rest = text.substr(at);
    if (quote == '\'') {
      if (c == quote) quote = 0;
    } else if (c == '\\') {
      ++at;
    } else if (c == '`' || rest.starts_with("$(") || rest.starts_with("${")) {
      const std::optional<std::size_t> length = expansion_length(rest);
      if (!length) return std::nullopt;
      at += *length - 1;
    } else if (c == '"' || (c == '\'' && quote == 0)) {
      quote = quote == 0 ? c : '\0';
    } else if (quote == 0 && rest.starts_with("<<")) {
      return std::nullopt;  // The lines of a here-document are no commands.
    } else if (quote == 0 && kOperators.find(c) != kNone &&
               !(c == '&' && at > 0 && (text[at - 1] == '>' || text[at - 1] == '<'))) {
      break;
    }
  }
  return quote == 0 ? std::optional{std::min(at, text.size())} : std::nullopt;
}

bool is_assignment(std::string_view word) {
  const auto end = std::find_if_not(word.begin(), word.end(),
                                    [](unsigned char c) { return std::isalnum(c) || c == '_'; });
  return end != word.begin() && end != word.end() && *end == '=' &&
         std::isdigit(static_cast<unsigned char>(word[0])) == 0;
}

// Words with no operator between them, as written.
struct SimpleCommand {
  std::vector<std::string_view> words;
  std::string_view end;  // The operator that follows them, if any.

  // The first word after the assignments, and after words such as `if`. Empty if there is none.
  std::string_view name() const {
    const auto found = std::ranges::find_if_not(words, [](std::string_view word) {
      return is_assignment(word) || is_among(word, " ! { do elif else if then until while ");
    });
    return found != words.end() ? *found : "";
  }
};

struct ShellScript {
  std::vector<SimpleCommand> commands{1};  // Only the last can have no `end`.
  bool is_whole = true;                    // If not, only a shell could tell how it goes on.
};

ShellScript read_script(std::string_view text) {
  ShellScript script;
  while (!text.empty()) {
    SimpleCommand& command = script.commands.back();
    std::optional<std::size_t> length = 1;
    if (text[0] == '#') {
      length = std::min(text.find('\n'), text.size());
    } else if (text.starts_with("\\\n")) {
      length = 2;
    } else if (kOperators.find(text[0]) != kNone) {
      if (text.starts_with("&&") || text.starts_with("||") || text.starts_with("&>")) length = 2;
      // An empty line, or one that ends with an operator, changes nothing.
      if (text[0] != '\n' || !command.words.empty()) {
        command.end = text.substr(0, *length);
        script.commands.emplace_back();
      }
    } else if (text[0] != ' ' && text[0] != '\t') {
      length = word_length(text);
      command.words.push_back(text.substr(0, length.value_or(text.find_first_of(" \t\n"))));
      script.is_whole = length.has_value();
      if (!length) break;
    }
    text.remove_prefix(*length);
  }
  return script;
}

bool names_a_program(std::string_view word) {
  // A word that is quoted or expanded could turn out to be the shell's own, unless it is a path.
  const bool is_literal = word.find_first_of("$`'\"\\") == word.npos;
  return (is_literal || word.find('/') != word.npos) && word.find_first_of("<>#") == word.npos &&
         !word.starts_with('-') && !is_among(word, kShellWords) && !is_among(word, kBashWords);
}

bool needs_bash(const ShellScript& script) {
  return std::ranges::any_of(script.commands, [](const SimpleCommand& command) {
    const std::string_view last = command.words.empty() ? "" : command.words.back();
    return is_among(command.name(), kBashWords) || command.end == "&>" || last.starts_with("<<<") ||
           (command.end == "(" && (last == "<" || last == ">")) ||
           (command.name() == "set" && std::ranges::count(command.words, "pipefail") > 0);
  });
}

// The name of the program that ends the script, if the shell has nothing left to do once it runs.
// Whatever nests commands ends with a word of the shell's own, or with ")".
std::optional<std::string_view> last_program(const ShellScript& script, bool is_bash) {
  std::span commands{script.commands};
  if (commands.back().words.empty() && commands.size() > 1)
    commands = commands.first(commands.size() - 1);
  const SimpleCommand& last = commands.back();
  // To Bash, what follows "&>" is the name of a file, and the command goes on.
  while (is_bash && commands.size() > 1 && commands[commands.size() - 2].end == "&>")
    commands = commands.first(commands.size() - 1);
  const std::string_view before = commands.size() > 1 ? commands[commands.size() - 2].end : ";";
  const auto sets_trap = [](const SimpleCommand& command) {
    return is_among(command.name(), " alias trap ");
  };
  if (!script.is_whole || !(last.end.empty() || is_among(last.end, " ; \n ")) ||
      !is_among(before, " ; \n && || & ") || std::ranges::any_of(commands, sets_trap)) {
    return std::nullopt;
  }
  const std::vector<std::string_view>& words = commands.back().words;
  const auto program = std::ranges::find_if_not(words, is_assignment);
  return program != words.end() && names_a_program(*program) ? std::optional{*program}
                                                             : std::nullopt;
}

bool may_define_functions(const ShellScript& script) {
  return std::ranges::any_of(script.commands, [](const SimpleCommand& command) {
    return command.end == "(" || is_among(command.name(), " . eval function source ");
  });
}

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c >= 0x80 ||
           std::string_view{"%+,-./:=@_"}.find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

}  // namespace

std::string find_bash() {
  for (const char* path : {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"}) {
    if (::access(path, X_OK) == 0) return path;
  }
  return "";
}

std::vector<std::string> shell_command(std::string_view text, const std::string& bash) {
  const ShellScript script = read_script(text);
  const bool is_bash = !bash.empty() && needs_bash(script);
  std::vector<std::string> argv{is_bash ? bash : "/bin/sh", "-c", std::string{text}};
  const std::optional<std::string_view> program = last_program(script, is_bash);
  if (!program) return argv;
  std::string exec = "exec ";
  // `exec` cannot run a function, such as nvm, and only the shell will know whether this is one.
  if (program->find('/') == kNone && may_define_functions(script)) {
    exec = "$(case $(command -v " + std::string{*program} + ") in (*/*) echo exec; esac) ";
  }
  // A list is worth more than its `exec`. For one plain command, the callers refuse such a length.
  if (script.commands.size() > 1 && text.size() + exec.size() > kLongestScript) return argv;
  argv[2].insert(static_cast<std::size_t>(program->data() - text.data()), exec);
  return argv;
}

std::string command_line(const std::vector<std::string>& command) {
  std::string line;
  for (const std::string& word : command) line += (line.empty() ? "" : " ") + shell_word(word);
  return line;
}

}  // namespace tether::common
