#include "client/cli/spec/changed_files.h"

#include <fmt/format.h>

#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/files/group_file.h"
#include "common/shell.h"

namespace tether::cli {

void say_if_files_changed(const Client& client, const Group& group) {
  // On another host, the paths mean other files.
  if (!client.address().starts_with("unix:")) return;
  const GroupStatus status = group.summary();
  std::vector<std::string> changed;
  std::vector<std::string> remedy{"tether", "apply", "--name", status.name};
  for (const SourceFile& file : status.files) {
    if (files::has_changed(file)) changed.push_back(file.path);
    if (!file.env_file) remedy.insert(remedy.end(), {"-f", file.path});
  }
  if (changed.empty()) return;
  say(fmt::format("{} {} changed since {} was made from {}, and a restart does not read {}",
                  name_list(changed, 4), changed.size() == 1 ? "has" : "have", group_label(status),
                  changed.size() == 1 ? "it" : "them",
                  changed.size() == 1 ? "it again" : "them again"));
  if (status.name.empty() || status.file.empty()) return;
  say("to take the change over, run this with the other options that you gave then: " +
      common::command_line(remedy));
}

}  // namespace tether::cli
