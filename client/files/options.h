// The table of the options of a group and its tasks. A row declares all that the CLI knows of one:
// its key in a group file, its flag, its help, how it is read and how `tether check` shows it.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "client/files/flag_value.h"
#include "client/files/value.h"
#include "tether/spec.h"

namespace tether::files {

// Where an option's key stands in a group file, and what the option belongs to.
enum class Scope {
  group,       // At the top.
  rendezvous,  // At the top. It needs the option `rendezvous`.
  task,        // In a task's table. The CLI chooses the tasks that its flag, if any, is for.
  any_task,    // In a task's table, or at the top for all tasks. Its flag is for all tasks.
};

struct Flag {
  std::string name;  // Without dashes.
  char letter = 0;   // Its short form, if it has one.
  // What help calls its value. Empty if it takes none, and "[=NAME]" if it may be left out.
  std::string value;
  std::string help;

  bool may_omit_value() const { return value.starts_with("[="); }
  bool needs_value() const { return !value.empty() && !may_omit_value(); }
  // "--name VALUE".
  std::string usage() const { return "--" + name + (may_omit_value() ? "" : " ") + value; }
};

// A line of `tether check`.
struct Shown {
  std::string key;
  std::string text;
};

// How an option gets into a spec, and is shown. An option of the group ignores the task. A function
// is missing where there is no such flag, where another row shows the result, or where more than
// the one value is needed; toml_file.cc and cli/spec/resolve.cc read those options themselves.
struct Field {
  std::function<void(const Value&, GroupSpec&, TaskSpec&)> read_key;
  std::function<void(const FlagValue&, GroupSpec&, TaskSpec&)> read_flag;
  // Gives no line for a default.
  std::function<std::vector<Shown>(const std::string& key, const GroupSpec&, const TaskSpec&)> show;
};

struct SpecOption {
  Scope scope = Scope::group;
  std::string key;
  Field field;
  Flag flag;  // Its name is empty if the option has none.
  // Its key at the top of a file, if it has Scope::any_task and the group has an option `key` too.
  std::string top_key;
  // `check` keeps to the table's order, except that it shows this option after that one.
  std::string shown_after;

  bool is_for_tasks() const { return scope == Scope::task || scope == Scope::any_task; }
};

// In the order in which help lists them.
const std::vector<SpecOption>& spec_options();

// Readers for the keys that may stand at the top of a file, and for those of a task's table.
Value::Keys top_keys(GroupSpec& group, TaskSpec& defaults);
Value::Keys task_keys(GroupSpec& group, TaskSpec& task);

// What -j has been given: a count, or a share of this process's CPUs such as 50%, rounded up.
unsigned job_count(const FlagValue& value);

// As a group file spells it.
std::string name_of(Restart restart);

}  // namespace tether::files
