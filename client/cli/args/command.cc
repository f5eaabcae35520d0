#include "client/cli/args/command.h"

#include "client/cli/output/console.h"
#include "client/cli/output/json.h"
#include "tether/error.h"

namespace tether::cli {

int exit_code_for(const Error& error) {
  return error.code() == ErrorCode::invalid_argument ? kExitUsage : kExitFailed;
}

const Client& Invocation::client(ClientOptions wanted) {
  if (client_) return *client_;
  wanted.address = text("address").value_or("");
  // What write-report, which always waits, says on stderr is taken for the reason that it failed.
  if (!has("quiet") && wanted.patience != Patience::always) {
    wanted.on_waiting = [](const std::string& problem) { say(problem + "; waiting for one"); };
    wanted.on_daemon_notice = [](const std::string& notice) { say(notice); };
  }
  wanted.on_warning = [quiet = has("quiet")](const std::string& warning) {
    if (!quiet) say(warning);
  };
  return client_.emplace(std::move(wanted));
}

Group Invocation::whole_group() {
  const Group group = client().group(operands[0]);
  return has("this-node") ? group : group.on_all_nodes();
}

Target Invocation::whole_target() {
  const Target target = client().target(operands[0]);
  return has("this-node") ? target : target.on_all_nodes();
}

Option this_node_option() {
  return {"this-node", 0, "", "Of a group on several nodes, only the ranks on this one"};
}

int Invocation::for_each_operand(const std::function<void(const std::string&)>& act) const {
  int exit_code = 0;
  for (const std::string& operand : operands) {
    try {
      act(operand);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::unavailable) throw;
      say(error.what());
      if (exit_code == 0) exit_code = exit_code_for(error);
    }
  }
  return exit_code;
}

void Invocation::confirm(const Group& group) const {
  if (json()) print(id_json(group.id()));
}

const std::vector<Option>& global_options() {
  static const std::vector<Option> options{
      {"address", 0, "ADDRESS", "Use the daemon at unix:PATH or HOST:PORT"},
      {"json", 0, "", "Print JSON"},
      {"help", 'h', "", "Show this help"}};
  return options;
}

}  // namespace tether::cli
