#include "client/files/env_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace tether::files {
namespace {

// Of the variables that tether gives a task, those that are worth building a value from.
const std::vector<std::string>& known_at_start() {
  static const std::vector<std::string> names{
      "TETHER_GROUP", "TETHER_TASK", "TETHER_ATTEMPT", "TETHER_TMPDIR", "TETHER_ITEM",
      "RANK",         "LOCAL_RANK",  "WORLD_SIZE",     "MASTER_ADDR",   "MASTER_PORT"};
  return names;
}

const Value& text_to_expand(const Value& entry) {
  entry.check_variable(entry.key());
  entry.read({{"expand", [](const Value& text) { text.word(); }}});
  const Value* text = entry.find("expand");
  if (text == nullptr) entry.fail(R"(must be a string, or { expand = "…" })");
  return *text;
}

bool has_expansion(const Value* table) {
  return table != nullptr && std::ranges::any_of(table->entries(), &Value::is_table);
}

// The first ${NAME} in `text`, or $NAME of a variable that is set. Empty if there is none.
std::string first_reference(std::string_view text, const Environment& environment) {
  for (std::size_t at = 0; (at = text.find('$', at)) != std::string_view::npos;) {
    const bool has_brace = text.substr(++at).starts_with('{');
    const std::string_view rest = text.substr(at + has_brace);
    const std::string name{rest.begin(), std::ranges::find_if_not(rest, [](unsigned char c) {
                             return std::isalnum(c) != 0 || c == '_';
                           })};
    if (name.empty()) continue;
    if (has_brace) return "${" + name + "}";
    if (environment.find(name) != nullptr || environment.is_deferred(name)) return "$" + name;
  }
  return "";
}

}  // namespace

void expand_env_tables(const std::vector<const Value*>& tables, const Variables& flags,
                       Environment environment, TaskSpec& task) {
  if (std::ranges::none_of(tables, has_expansion)) return;
  environment.defer(known_at_start());
  for (const auto& [name, value] : flags) environment.set(name, value);
  std::vector<std::string> names;
  for (const Value* table : tables) {
    if (table == nullptr) continue;
    for (const Value& entry : table->entries()) {
      const Value* text = entry.is_table() ? &text_to_expand(entry) : nullptr;
      if (flags.contains(entry.key())) continue;
      names.push_back(entry.key());
      if (text == nullptr) environment.set(entry.key(), entry.variable());
      if (text != nullptr) environment.expand(entry.key(), text->word(), text->place());
    }
  }
  const Variables values = environment.given();
  for (const std::string& name : names) task.env[name] = values.at(name);
  task.templates = environment.templates();
  std::erase_if(task.templates,
                [&](const std::string& name) { return std::ranges::count(names, name) == 0; });
}

void find_unexpanded(const Value* table, const Environment& environment,
                     std::vector<std::string>& hints) {
  if (table == nullptr) return;
  for (const Value& entry : table->entries()) {
    const std::string reference =
        entry.is_string() ? first_reference(entry.word(), environment) : "";
    if (reference.empty()) continue;
    hints.push_back(fmt::format(
        R"({}{} is not expanded, and stays as it is; for its value, write {} = {{ expand = "…" }}{})",
        entry.place(), reference, entry.key(),
        reference.ends_with('}') ? "" : " with ${" + reference.substr(1) + "}"));
  }
}

}  // namespace tether::files
