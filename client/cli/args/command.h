// What a command declares about itself, which drives parsing and help, and what it is given to run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/args/arguments.h"
#include "client/files/options.h"
#include "tether/client.h"
#include "tether/error.h"

namespace tether::cli {

inline constexpr int kExitFailed = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitTimeout = 124;
inline constexpr int kExitOwnFailure = 125;

int exit_code_for(const Error& error);

// One use of a command.
class Invocation : public Arguments {
 public:
  explicit Invocation(Arguments arguments) : Arguments(std::move(arguments)) {}

  bool json() const { return has("json"); }

  // The first call makes the client, with the daemon that the command line asks for.
  const Client& client(ClientOptions wanted = {});

  // What the first operand names: on all its nodes, unless this_node_option() is given.
  Group whole_group();
  Target whole_target();

  // Calls `act` for each operand, going on past those that fail. Returns the exit code.
  int for_each_operand(const std::function<void(const std::string&)>& act) const;

  // With --json, prints {"id": ID}: what a command that is otherwise silent acted on.
  void confirm(const Group& group) const;

 private:
  std::optional<Client> client_;
};

using Option = files::Flag;

Option this_node_option();

struct Operands {
  static constexpr std::size_t kMany = SIZE_MAX;

  std::string usage;  // "TARGET SIG".
  std::size_t fewest = 0;
  std::size_t most = 0;
};

struct Example {
  std::string line;
  std::string purpose;
};

struct Command {
  std::string name;  // One word, or two: "daemon stop".
  std::string summary;
  std::string details;
  Operands operands;
  bool takes_program = false;  // CMD follows the operands, and ends the options.
  bool program_is_optional = false;
  // It exits as a group did, so its own failures and misuse get kExitOwnFailure.
  bool passes_exit_code = false;
  bool hidden = false;
  std::vector<Option> options;
  std::vector<Example> examples;
  // For a command that follows another program's rules, in place of the usual reading of `options`.
  Arguments (*parse)(const std::vector<std::string>& words) = nullptr;
  int (*run)(Invocation&) = nullptr;  // Returns the exit code.
};

// Those that every command takes, before or after its name.
const std::vector<Option>& global_options();

}  // namespace tether::cli
