#include "client/files/group_file.h"

#include <fmt/format.h>

#include <filesystem>

#include "client/files/procfile.h"
#include "client/files/toml_file.h"
#include "common/paths.h"
#include "common/text.h"

namespace tether::files {
namespace {

namespace fs = std::filesystem;

unsigned base_port(const Source& file, const Context& context, const Environment& environment) {
  const auto flag = context.variables.find("PORT");
  const std::string* text =
      flag != context.variables.end() ? &flag->second : environment.find("PORT");
  if (text == nullptr || text->empty()) return kDefaultBasePort;
  if (const auto port = parse_number<std::uint16_t>(*text)) return *port;
  throw FileError(fmt::format(
      "{}: its ports count from PORT, which is {}; set it to a number up to 65535, or unset it",
      file.path(), common::in_quotes(*text)));
}

GroupFile read_procfile(const Source& file, const std::string& folder, const Context& context) {
  if (context.items) throw FileError(file.path() + ": a Procfile takes no items from --each");
  std::vector<Source> beside;
  const fs::path dot_env = fs::path{file.path()}.replace_filename(".env");
  // A folder of that name is a Python environment.
  if (std::error_code error; fs::exists(dot_env, error) && !fs::is_directory(dot_env, error)) {
    beside.push_back(Source::read(dot_env));
  }
  GroupFile group;
  const Environment environment = environment_of(context, beside, group.warnings);
  group.spec.surroundings = surroundings_in(folder, context, environment);
  group.spec.tasks = parse_procfile(file, base_port(file, context, environment));
  for (TaskSpec& task : group.spec.tasks) {
    group.from_env_files[task.name] = environment.given();
    for (const auto& [name, value] : context.variables) {
      if (name != "PORT") task.env[name] = value;
    }
  }
  return group;
}

// A file that comes through a pipe has no folder of its own.
std::string folder_of(const std::string& path, const std::string& cwd) {
  std::error_code error;
  if (path == "-" || path == "/dev/stdin" || !fs::is_regular_file(path, error)) return cwd;
  const std::optional<std::string> whole = common::absolute_path(path);
  if (!whole) throw FileError(path + ": the working folder has been removed; give the whole path");
  return fs::path{*whole}.parent_path();
}

}  // namespace

GroupFile read_group_file(const std::string& path, const Context& context) {
  const Source file = Source::read(path);
  const std::string folder = folder_of(path, context.surroundings.cwd);
  return path.ends_with(".toml") || path.ends_with(".TOML") ? read_toml(file, folder, context)
                                                            : read_procfile(file, folder, context);
}

Environment environment_of(const Context& context, const std::vector<Source>& files,
                           std::vector<std::string>& warnings) {
  Environment environment{context.surroundings.environment};
  for (const Source& file : files) environment.read(file, warnings);
  for (const Source& file : context.env_files) environment.read(file, warnings);
  return environment;
}

Surroundings surroundings_in(const std::string& folder, const Context& context,
                             Environment environment) {
  Surroundings surroundings = context.surroundings;
  if (folder != surroundings.cwd && environment.find("PWD") != nullptr) {
    environment.set("PWD", folder);
  }
  surroundings.cwd = folder;
  surroundings.environment = environment.entries();
  return surroundings;
}

}  // namespace tether::files
