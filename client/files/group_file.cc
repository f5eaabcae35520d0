#include "client/files/group_file.h"

#include <fmt/format.h>

#include <algorithm>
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

fs::path dot_env_of(const Source& procfile) {
  return fs::path{procfile.path()}.replace_filename(".env");
}

// The Procfile's .env, if it has one.
std::vector<Source> env_files_beside(const Source& procfile) {
  const fs::path dot_env = dot_env_of(procfile);
  // A folder of that name is a Python environment.
  std::error_code error;
  if (!fs::exists(dot_env, error) || fs::is_directory(dot_env, error)) return {};
  return {Source::read(dot_env)};
}

GroupFile read_procfile(const Source& file, const std::string& folder, const Context& context) {
  if (context.items) throw FileError(file.path() + ": a Procfile takes no items from --each");
  const std::vector<Source> beside = env_files_beside(file);
  GroupFile group;
  group.note_file(dot_env_of(file), beside.empty() ? "" : beside[0].digest(), true);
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

bool is_toml(const Source& file) {
  return file.path().ends_with(".toml") || file.path().ends_with(".TOML");
}

// Rewrites the Procfiles among the layers as TOML, and reads them all.
GroupFile read_layers(std::vector<TomlLayer> layers, Context context) {
  std::vector<Source> procfiles;
  for (const TomlLayer& layer : layers) {
    if (!is_toml(layer.file)) procfiles.push_back(layer.file);
  }
  if (procfiles.empty()) return read_toml_layers(layers, context);
  const std::vector<Source> beside = env_files_beside(procfiles[0]);
  std::vector<std::string> repeated_warnings;
  std::vector<std::string> texts = procfiles_as_toml(
      procfiles,
      base_port(procfiles[0], context, environment_of(context, beside, repeated_warnings)));
  if (!beside.empty()) texts[0].insert(0, "env_file = '.env'\n");
  context.variables.erase("PORT");
  auto text = texts.begin();
  for (TomlLayer& layer : layers) {
    if (!is_toml(layer.file)) layer.file = {layer.file.path(), *text++};
  }
  return read_toml_layers(layers, context);
}

}  // namespace

void GroupFile::note_file(const std::string& path, const std::string& digest, bool is_env_file) {
  const std::optional<std::string> whole = common::absolute_path(path);
  std::error_code error;
  // With no digest, it is a file that would count if it were there.
  const bool can_be_read_again = path != "-" && !path.starts_with("/dev/fd/") &&
                                 path != "/dev/stdin" &&
                                 (digest.empty() || fs::is_regular_file(path, error));
  if (!whole || !can_be_read_again || std::ranges::count(spec.files, *whole, &SourceFile::path) > 0)
    return;
  const auto place =
      is_env_file ? spec.files.end() : std::ranges::find(spec.files, true, &SourceFile::env_file);
  spec.files.insert(place, {*whole, digest, is_env_file});
}

GroupFile read_group_files(const std::vector<std::string>& paths, const Context& context) {
  std::vector<TomlLayer> layers;
  layers.reserve(paths.size());
  for (const std::string& path : paths) {
    layers.push_back({Source::read(path), folder_of(path, context.surroundings.cwd)});
  }
  GroupFile group = layers.size() == 1 && !is_toml(layers[0].file)
                        ? read_procfile(layers[0].file, layers[0].folder, context)
                        : read_layers(layers, context);
  for (const TomlLayer& layer : layers)
    group.note_file(layer.file.path(), layer.file.digest(), false);
  for (const Source& file : context.env_files) group.note_file(file.path(), file.digest(), true);
  return group;
}

bool has_changed(const SourceFile& file) {
  if (std::error_code error; !fs::is_regular_file(file.path, error)) return !file.digest.empty();
  try {
    return Source::read(file.path).digest() != file.digest;
  } catch (const FileError&) {
    return true;
  }
}

Environment environment_of(const Context& context, const std::vector<Source>& files,
                           std::vector<std::string>& warnings,
                           const std::vector<std::string>& free_ports) {
  Environment environment{context.surroundings.environment};
  environment.defer(free_ports);
  for (const Source& file : files) environment.read(file, warnings);
  for (const Source& file : context.env_files) environment.read(file, warnings);
  return environment;
}

Surroundings surroundings_in(const std::string& folder, const Context& context,
                             Environment environment) {
  Surroundings surroundings = context.surroundings;
  for (const auto& [name, value] : environment.given()) surroundings.declared.push_back(name);
  surroundings.templates = environment.templates();
  if (folder != surroundings.cwd && environment.find("PWD") != nullptr) {
    environment.set("PWD", folder);
  }
  surroundings.cwd = folder;
  surroundings.environment = environment.entries();
  return surroundings;
}

}  // namespace tether::files
