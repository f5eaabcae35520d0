#include "client/cli/torchrun/translate.h"

#include <algorithm>
#include <cctype>
#include <csignal>
#include <sstream>

#include "client/cli/spec/resolve.h"
#include "client/cli/torchrun/command_line.h"
#include "client/cli/torchrun/meeting.h"
#include "common/fd.h"
#include "common/gpus/devices.h"
#include "common/text.h"
#include "common/user_signals.h"
#include "common/variables.h"

namespace tether::cli::torchrun {
namespace {

constexpr const char* kUsualSignals = "SIGTERM,SIGINT,SIGHUP,SIGQUIT";

[[noreturn]] void refuse_by_name(const std::string& what, const std::string& reason) {
  throw UsageError(what + " is not supported: " + reason);
}

void check_supported(const Arguments& given) {
  for (const std::string option : {"duplicate-stdout-filters", "duplicate-stderr-filters"}) {
    if (given.has(option)) refuse_by_name("--" + option, "search the files of --tee instead");
  }
  if (const std::string name = given.text("logs-specs").value_or("default"); name != "default") {
    refuse_by_name("--logs-specs " + common::in_quotes(name), "tether loads no Python plug-ins");
  }
  if (const std::string name = given.text("event-log-handler").value_or("null"); name != "null") {
    refuse_by_name("--event-log-handler " + common::in_quotes(name), "see `tether events` instead");
  }
  std::istringstream signals{given.text("signals-to-handle").value_or("")};
  for (std::string name; std::getline(signals >> std::ws, name, ',');) {
    const int signal = files::FlagValue{"--signals-to-handle", {name}}.signal();
    if (signal != SIGTERM && signal != SIGINT && signal != SIGHUP && signal != SIGQUIT &&
        !common::is_user_signal(signal)) {
      refuse_by_name("--signals-to-handle " + name, "tether neither stops at it nor passes it on");
    }
  }
}

unsigned ranks_of_node(const Arguments& given) {
  std::string word = given.text("nproc-per-node").value_or("1");
  if (word == "auto") word = common::usable_gpus().empty() ? "cpu" : "gpu";
  if (word == "gpu" || word == "cpu") return count_devices(word);
  if (std::isalpha(static_cast<unsigned char>(word[0])) != 0) {
    refuse_by_name("--nproc-per-node " + common::in_quotes(word),
                   "give a number, gpu, cpu or auto");
  }
  return given.number("nproc-per-node", 1, UINT16_MAX).value_or(1);
}

std::vector<std::string> command_of_rank(const Arguments& given) {
  std::vector<std::string> command;
  const bool is_module = given.has("module") && !given.has("run-path");
  if (!given.has("no-python") || given.has("run-path")) {
    const std::string python = common::variable("PYTHON_EXEC");
    command = {python.empty() ? "python" : python, "-u"};
    if (is_module) command.emplace_back("-m");
  } else if (is_module) {
    throw UsageError("--no-python and -m/--module exclude each other");
  }
  command.insert(command.end(), given.program.begin(), given.program.end());

  const bool has_macro = std::ranges::any_of(command, [](const std::string& word) {
    return substitute(word, {{"local_rank", ""}}) != word;
  });
  if (!has_macro && !given.has("virtual-local-rank")) return command;
  command.insert(command.begin(), {common::program_folder() + "/tether", "torchrun-rank", "--"});
  if (given.has("virtual-local-rank")) command.insert(command.begin() + 2, "--virtual");
  return command;
}

std::string grace_of(const Arguments& given) {
  const std::string variable = common::variable("TORCH_ELASTIC_SHUTDOWN_TIMEOUT");
  const files::FlagValue seconds =
      given.value("shutdown-timeout")
          .value_or(files::FlagValue{"TORCH_ELASTIC_SHUTDOWN_TIMEOUT",
                                     {variable.empty() ? "30" : variable}});
  return std::to_string(seconds.count(0));
}

}  // namespace

Translation translate(const Arguments& given) {
  check_supported(given);
  const Meeting meeting = plan_meeting(given);
  Arguments run{.options = given.options, .program = command_of_rank(given)};
  for (const Option& option : options()) {
    // These two mean the same to `run`.
    if (option.name != "max-restarts" && option.name != "numa-binding")
      run.options.erase(option.name);
  }
  // One of tether's own options wins, where it was given too.
  for (const auto& [name, value] : meeting.flags) run.options.insert({name, {value}});
  run.options.insert({"grace", {grace_of(given)}});
  run.options["replicas"] = {std::to_string(ranks_of_node(given))};

  GroupSpec spec = resolve_group(run).spec;
  std::map<std::string, std::string>& env = spec.tasks.front().env;
  env.insert(meeting.variables.begin(), meeting.variables.end());
  env.emplace("ROLE_NAME", given.text("role").value_or("default"));
  env.emplace("TORCHELASTIC_SIGNALS_TO_HANDLE",
              given.text("signals-to-handle").value_or(kUsualSignals));
  if (std::optional<Rendezvous>& rendezvous = spec.rendezvous) {
    rendezvous->hosts_etcd = meeting.hosts_etcd;
    if (!meeting.authority.empty()) rendezvous->authority = meeting.authority;
    if (!meeting.certificate.empty()) {
      rendezvous->certificate = meeting.certificate;
      rendezvous->key = meeting.key.empty() ? meeting.certificate : meeting.key;
    }
  }
  return {std::move(run), std::move(spec), meeting.run_id};
}

std::string substitute(const std::string& text, const std::map<std::string, std::string>& values) {
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    result += text[at];
    if (text[at++] != '$') continue;
    if (text[at] == '$') {
      ++at;
      continue;
    }
    const bool has_braces = text[at] == '{';
    const std::size_t start = at + has_braces;
    std::size_t end = start;
    while (std::isalnum(static_cast<unsigned char>(text[end])) != 0 || text[end] == '_') ++end;
    const auto value = values.find(text.substr(start, end - start));
    if (value == values.end() || (has_braces && text[end] != '}')) continue;
    result.replace(result.size() - 1, 1, value->second);
    at = end + has_braces;
  }
  return result;
}

}  // namespace tether::cli::torchrun
