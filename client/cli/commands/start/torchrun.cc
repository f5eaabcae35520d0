#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <set>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/start/run.h"
#include "client/cli/output/console.h"
#include "client/cli/torchrun/command_line.h"
#include "client/cli/torchrun/log_files.h"
#include "client/cli/torchrun/translate.h"
#include "common/gpus/visible_gpus.h"
#include "common/text.h"
#include "common/variables.h"

namespace tether::cli {
namespace {

// Beside torchrun's options, it takes those of `run` that say something else.
Arguments parse_torchrun(const std::vector<std::string>& words) {
  const std::set<std::string> settled{
      "file", "each", "null",     "replicas",     "rendezvous", "nodes",  "node-address",
      "raw",  "show", "no-names", "group-output", "keep-order", "colsep", "dry-run"};
  std::vector<Option> others = run_command().options;
  std::erase_if(others, [&](const Option& option) { return settled.contains(option.name); });
  others.insert(others.end(), global_options().begin(), global_options().end());
  return torchrun::parse(words, others);
}

int run_as_torchrun(Invocation& given) {
  torchrun::Translation translation = torchrun::translate(given);
  GroupSpec& spec = translation.spec;
  const auto logs = std::make_shared<torchrun::LogFiles>(given, spec.tasks.front().replicas);
  if (const std::optional<std::string> folder = logs->make_folder(translation.run_id)) {
    if (given.has("log-dir")) spec.log_dir = *folder;
    if (!given.has("quiet") && !given.json()) say("logs go to " + common::printable(*folder));
  }
  Invocation invocation{std::move(translation.for_run)};
  OutputChoice choice{.prefix = [logs](const LogChunk& chunk) { return logs->prefix(chunk); },
                      .copy = [logs](const LogChunk& chunk) { logs->copy(chunk); },
                      .needs_streams = given.has("redirects") || given.has("tee")};
  if (given.has("redirects") || given.has("local-ranks-filter")) {
    choice.is_shown = [logs](const LogChunk& chunk) { return logs->is_shown(chunk); };
  }
  run_spec(invocation, std::move(spec), std::move(choice));
}

void show_only_gpu(unsigned local_rank) {
  const std::string listed = common::variable("CUDA_VISIBLE_DEVICES");
  std::string gpu = std::to_string(local_rank);
  if (std::getenv("CUDA_VISIBLE_DEVICES") != nullptr) {
    const std::vector<std::string> gpus =
        common::visible_gpus({"CUDA_VISIBLE_DEVICES=" + listed})->entries;
    if (local_rank >= gpus.size()) {
      throw std::runtime_error(fmt::format(
          "--virtual-local-rank: CUDA_VISIBLE_DEVICES has no GPU for local rank {}", local_rank));
    }
    gpu = gpus[local_rank];
  }
  ::setenv("CUDA_VISIBLE_DEVICES", gpu.c_str(), 1);
  ::setenv("LOCAL_RANK", "0", 1);
}

int become_torchrun_rank(Invocation& invocation) {
  const std::string local_rank = common::variable("LOCAL_RANK");
  if (invocation.has("virtual"))
    show_only_gpu(files::FlagValue{"LOCAL_RANK", {local_rank}}.count(0));
  std::vector<char*> argv;
  for (std::string& word : invocation.program) {
    if (!argv.empty()) word = torchrun::substitute(word, {{"local_rank", local_rank}});
    argv.push_back(word.data());
  }
  argv.push_back(nullptr);
  ::execvp(argv[0], argv.data());
  const int error = errno;
  say("cannot run " + common::in_quotes(argv[0]) + ": " + common::error_text(error));
  return error == ENOENT ? 127 : 126;
}

}  // namespace

Command torchrun_command() {
  return {.name = "torchrun",
          .summary = "Run what torchrun would, from the same command line",
          .details =
              "Options may have underscores, be shortened, or come from the PET_ variables. The\n"
              "interpreter is $PYTHON_EXEC, or else python in PATH. Long options of `tether run`,\n"
              "such as --stall and --name, may stand among them. It ends as `tether run` does.\n\n"
              "Several nodes need one more port than the one named: that one plus 111. They also\n"
              "need a shared home, or the same TETHER_JOB_KEY.",
          .operands = {"SCRIPT [ARGS...]"},
          .passes_exit_code = true,
          .options = torchrun::options(),
          .examples = {{"tether torchrun --nproc-per-node gpu train.py --lr 0.1",
                        "Train with a rank for each GPU"},
                       {"tether torchrun --nnodes 2 --node-rank 0 --master-addr gpu1 train.py",
                        "Be the first of two nodes"}},
          .parse = parse_torchrun,
          .run = run_as_torchrun};
}

Command torchrun_rank_command() {
  return {.name = "torchrun-rank",
          .summary = "Become CMD, with ${local_rank} in its arguments filled in",
          .takes_program = true,
          .hidden = true,
          .options = {{"virtual", 0, "", "Show it only its own GPU, as local rank 0"}},
          .run = become_torchrun_rank};
}

}  // namespace tether::cli
