#include "client/files/procfile.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "common/shell.h"
#include "common/text.h"

namespace tether::files {
namespace {

using common::in_quotes;

constexpr unsigned kPortStep = 100;
constexpr unsigned kHighestPort = 65535;
constexpr std::string_view kRelease = "release";

bool is_name(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [](unsigned char c) {
    return std::isalnum(c) || c == '_' || c == '-';
  });
}

TaskSpec entry(const Source& file, std::size_t number, std::string_view line) {
  const std::size_t colon = line.find(':');
  const std::string name{trimmed(line.substr(0, colon))};
  if (colon == std::string_view::npos || !is_name(name)) {
    file.fail(number, in_quotes(common::shorten(line, 60)) +
                          " is not NAME: COMMAND, with a NAME of letters, digits, _ and -" +
                          (line.starts_with('[') || line.find(" = ") != std::string_view::npos
                               ? "; only a file whose name ends in .toml is read as TOML"
                               : "; a comment begins with #"));
  }
  if (name.size() > kLongestName) file.fail(number, "a name may have at most 128 bytes");
  const std::string_view script = trimmed(line.substr(colon + 1));
  if (script.empty() || script.starts_with('#')) {
    file.fail(number, name + ": there is no command after the colon");
  }
  TaskSpec task{.name = name,
                .command = common::shell_command(script, common::find_bash()),
                .kind = name == kRelease ? TaskKind::setup : TaskKind::service};
  // The shell may get a few bytes more than were written.
  const std::size_t limit = kLongestArgument + script.size() - task.command.back().size();
  if (script.size() > limit) {
    file.fail(number, fmt::format("{}: {}; put it in a script", name,
                                  too_long("such a command", script.size(), limit)));
  }
  return task;
}

std::string toml_string(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    const bool is_plain = c >= ' ' && c != '"' && c != '\\' && c != 0x7f;
    quoted += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\u{:04x}", c);
  }
  return quoted + '"';
}

}  // namespace

std::vector<TaskSpec> parse_procfile(const Source& file, unsigned base_port) {
  std::vector<TaskSpec> tasks;
  std::map<std::string, std::size_t, std::less<>> lines;
  std::string_view rest = file.text();
  for (std::size_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = trimmed(take_line(rest));
    if (line.empty() || line.starts_with('#')) continue;
    TaskSpec task = entry(file, number, line);
    if (const auto [first, is_new] = lines.emplace(task.name, number); !is_new) {
      file.fail(number, fmt::format("{} is on line {} already; rename or remove one of them",
                                    in_quotes(task.name), first->second));
    }
    const std::size_t port = base_port + kPortStep * tasks.size();
    if (port > kHighestPort) {
      file.fail(number,
                fmt::format("{}: its PORT would be {}, and the highest is 65535; set a lower PORT",
                            task.name, port));
    }
    task.env = {{"PORT", std::to_string(port)}, {"PS", task.name + ".1"}};
    tasks.push_back(std::move(task));
  }
  if (tasks.empty()) file.fail(1, "there is no entry; write one such as \"web: ./server\"");
  for (TaskSpec& task : tasks) {
    if (task.name != kRelease && lines.contains(kRelease)) task.after = {std::string{kRelease}};
  }
  return tasks;
}

std::vector<std::string> procfiles_as_toml(const std::vector<Source>& files, unsigned base_port) {
  std::vector<std::vector<TaskSpec>> entries;
  std::map<std::string, std::size_t, std::less<>> places;
  for (const Source& file : files) {
    for (const TaskSpec& task : entries.emplace_back(parse_procfile(file, base_port))) {
      places.emplace(task.name, places.size());
    }
  }
  std::vector<std::string> texts;
  for (const std::vector<TaskSpec>& tasks : entries) {
    std::string& text = texts.emplace_back();
    for (const TaskSpec& task : tasks) {
      text += fmt::format("[tasks.{}]\ncommand = [", task.name);
      for (const std::string& word : task.command) text += toml_string(word) + ", ";
      text += fmt::format("]\nkind = '{}'\nenv = {{ PORT = {}, PS = '{}.1' }}\n",
                          task.name == kRelease ? "setup" : "service",
                          base_port + kPortStep * places.at(task.name), task.name);
      if (task.name != kRelease && places.contains(kRelease)) text += "after = 'release'\n";
    }
  }
  return texts;
}

}  // namespace tether::files
