#include "common/shell.h"

#include <algorithm>
#include <cctype>
#include <optional>

namespace tether::common {
namespace {

constexpr auto kNone = std::string_view::npos;

// What `exec` cannot run, because it is the shell's own, in dash or in Bash. Where a program has
// the same name, as with `echo`, it need not behave the same.
constexpr std::string_view kShellWords =
    " ! . : [ [[ { alias bg break builtin case cd chdir command continue declare do done echo elif"
    " else esac eval exec exit export false fg fi for function getopts hash if jobs kill let local"
    " printf pwd read readonly return set shift shopt source test then time times trap true type"
    " typeset ulimit umask unalias unset until wait while ";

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

// The length of the word that `text` begins with. Nothing if there is an operator in it, other than
// a redirection, or if its end is uncertain.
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
    } else if (quote == 0 && std::string_view{";|&()\n"}.find(c) != kNone &&
               !(c == '&' && at > 0 && (text[at - 1] == '>' || text[at - 1] == '<'))) {
      return std::nullopt;
    }
  }
  return quote == 0 ? std::optional{std::min(at, text.size())} : std::nullopt;
}

// The words of `script`, as written, if it is one command with no operator but redirections.
std::optional<std::vector<std::string_view>> plain_words(std::string_view script) {
  std::vector<std::string_view> words;
  bool has_ended = false;
  while (!script.empty()) {
    std::optional<std::size_t> length = 1;
    if (script[0] == '\n') {
      has_ended = !words.empty();
    } else if (script[0] == '#') {
      length = std::min(script.find('\n'), script.size());
    } else if (script.starts_with("\\\n")) {
      length = 2;
    } else if (script[0] != ' ' && script[0] != '\t') {
      length = word_length(script);
      if (!length || has_ended) return std::nullopt;
      words.push_back(script.substr(0, *length));
    }
    script.remove_prefix(*length);
  }
  return words;
}

bool is_assignment(std::string_view word) {
  const auto end = std::find_if_not(word.begin(), word.end(),
                                    [](unsigned char c) { return std::isalnum(c) || c == '_'; });
  return end != word.begin() && end != word.end() && *end == '=' &&
         std::isdigit(static_cast<unsigned char>(word[0])) == 0;
}

bool names_a_program(std::string_view word) {
  // A word that is quoted or expanded could turn out to be the shell's own, unless it is a path.
  const bool is_literal = word.find_first_of("$`'\"\\") == word.npos;
  return (is_literal || word.find('/') != word.npos) && word.find_first_of("<>#") == word.npos &&
         !word.starts_with('-') && kShellWords.find(' ' + std::string{word} + ' ') == kNone;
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

std::vector<std::string> shell_command(std::string_view script) {
  std::vector<std::string> argv{"/bin/sh", "-c", std::string{script}};
  const auto words = plain_words(script.substr(0, script.find_last_not_of(" \t\n") + 1));
  if (!words) return argv;
  const auto program = std::find_if_not(words->begin(), words->end(), is_assignment);
  if (program != words->end() && names_a_program(*program)) {
    argv[2].insert(static_cast<std::size_t>(program->data() - script.data()), "exec ");
  }
  return argv;
}

std::string command_line(const std::vector<std::string>& command) {
  std::string line;
  for (const std::string& word : command) line += (line.empty() ? "" : " ") + shell_word(word);
  return line;
}

}  // namespace tether::common
