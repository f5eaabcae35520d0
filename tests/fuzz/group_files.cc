// Env files, Procfiles and the input of a batch. Each is read or refused, and never anything else.
#include "client/files/env_file.h"
#include "client/files/items.h"
#include "client/files/procfile.h"
#include "tests/fuzz/fuzz.h"

namespace {

using namespace tether::files;
using tether::fuzz::require;

bool can_be_passed(const std::string& text) {
  return text.size() <= kLongestArgument && text.find('\0') == std::string::npos;
}

Variables variables_in(std::string_view text) {
  Environment environment{{"A=a"}};
  std::vector<std::string> warnings;
  environment.read({"f", text}, warnings);
  return environment.given();
}

void read_env_file(std::string_view text) {
  const Variables variables = variables_in(text);
  std::string rewritten;
  for (const auto& [name, value] : variables) {
    require(!name.empty() && name.find('=') == std::string::npos, "a key names a variable");
    require(can_be_passed(name) && can_be_passed(value), "a variable can be passed on");
    rewritten += name + "=\"";
    for (const char c : value) {
      if (c == '"' || c == '\\' || c == '$' || c == '\r') rewritten += '\\';
      rewritten += c == '\r' ? 'r' : c;
    }
    rewritten += "\"\r\n";
  }
  try {
    require(variables_in(rewritten) == variables, "values in double quotes read back the same");
  } catch (const FileError&) {
    require(false, "values in double quotes can be read back");
  }
}

void read_procfile(std::string_view text) {
  for (const tether::TaskSpec& task : parse_procfile({"f", text})) {
    require(!task.name.empty() && can_be_passed(task.command.at(2)), "an entry can be run");
  }
}

void read_batch(std::string_view text) {
  for (const std::string& item : parse_items("f", text, Separator::newline)) {
    require(!item.empty() && can_be_passed(item), "an item can be an argument");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const auto reader : {read_env_file, read_procfile, read_batch}) {
    try {
      reader(tether::fuzz::text(data, size));
    } catch (const FileError& error) {
      require(std::string_view{error.what()}.starts_with("f:"), "an error names its file and line");
    }
  }
  return 0;
}
