#include "common/shell.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

namespace tether::common {
namespace {

constexpr std::string_view kBlanks = " \t";

// What `exec` cannot run, because it is the shell's own. Where a program has the same name, as with
// `echo`, it need not behave the same.
constexpr std::array<std::string_view, 52> kShellWords{
    "!",        ".",      ":",       "[",        "{",      "alias", "bg",     "break", "case",
    "cd",       "chdir",  "command", "continue", "do",     "done",  "echo",   "elif",  "else",
    "esac",     "eval",   "exec",    "exit",     "export", "false", "fg",     "fi",    "for",
    "getopts",  "hash",   "if",      "jobs",     "kill",   "local", "printf", "pwd",   "read",
    "readonly", "return", "set",     "shift",    "test",   "then",  "times",  "trap",  "true",
    "type",     "ulimit", "umask",   "unset",    "until",  "wait",  "while"};

// The words of `script`, as written, if it is one command with no operator but redirections.
std::optional<std::vector<std::string_view>> plain_words(std::string_view script) {
  std::vector<std::string_view> words;
  std::size_t at = 0;
  while ((at = script.find_first_not_of(kBlanks, at)) != std::string_view::npos) {
    const std::size_t start = at;
    char quote = 0;
    for (; at < script.size() && (quote != 0 || kBlanks.find(script[at]) == kBlanks.npos); ++at) {
      const char c = script[at];
      if (quote == '\'') {
        if (c == quote) quote = 0;
      } else if (c == '\\') {
        ++at;
      } else if (c == '`' || script.substr(at).starts_with("$(")) {
        return std::nullopt;
      } else if (c == '"' || (c == '\'' && quote == 0)) {
        quote = quote == 0 ? c : '\0';
      } else if (quote == 0 && std::string_view{";|&()\n"}.find(c) != std::string_view::npos &&
                 !(c == '&' && at > start && (script[at - 1] == '>' || script[at - 1] == '<'))) {
        return std::nullopt;
      }
    }
    if (quote != 0) return std::nullopt;
    words.push_back(script.substr(start, at - start));
  }
  return words;
}

bool is_assignment(std::string_view word) {
  const auto end = std::find_if_not(word.begin(), word.end(),
                                    [](unsigned char c) { return std::isalnum(c) || c == '_'; });
  return end != word.begin() && end != word.end() && *end == '=';
}

bool names_a_program(std::string_view word) {
  // A word that is quoted or expanded could turn out to be the shell's own, unless it is a path.
  const bool is_literal = word.find_first_of("$'\"\\") == word.npos;
  return (is_literal || word.find('/') != word.npos) && word.find_first_of("<>#") == word.npos &&
         !word.starts_with('-') && std::count(kShellWords.begin(), kShellWords.end(), word) == 0;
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

}  // namespace tether::common
