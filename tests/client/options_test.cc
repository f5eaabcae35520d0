// Walks the table of options, so a new row is tested without a line here.
#include "client/files/options.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <fstream>
#include <map>
#include <set>

#include "client/cli/args/parse.h"
#include "client/cli/commands/commands.h"
#include "client/cli/spec/resolve.h"
#include "client/cli/spec/spec_text.h"
#include "client/src/wire/convert.h"
#include "tests/common/scratch.h"

namespace tether::cli {
namespace {

using files::Scope;
using files::SpecOption;

// A value for an option, and what `check` then prints.
struct Sample {
  std::string toml;
  std::string word;      // For the flag.
  std::string shown;     // A pattern. Default: the key and `word`.
  std::string beside{};  // Other keys of the task that it needs.
};

class OptionTable : public testing::Test {
 protected:
  // A sample goes by the option's key, or else by what help calls its value.
  Sample sample_for(const SpecOption& option) const {
    const std::string file = write("lines", "A=1\nB=2\n");
    const std::string& folder = folder_.path();
    const std::map<std::string, Sample> samples{
        {"", {"true", "", option.key + " +true"}},
        {"D", {"'7s'", "7s"}},
        {"N", {"3", "3"}},
        {"N|MIN:MAX", {"'2:3'", "2:3"}},
        {"R", {"1", "1"}},
        {"SIZE", {"'2M'", "2M", option.key + " +2 MiB"}},
        {"SIG", {"'SIGINT'", "SIGINT"}},
        {"NAME", {"'word'", "word"}},
        {"GROUP", {"'word'", "word"}},
        {"HOST", {"'word'", "word"}},
        {"URL", {"'etcd://other:1/job'", "etcd://other:1/job"}},
        {"DIR", {fmt::format("'{}/sub'", folder), folder + "/sub"}},
        {"numa_binding", {"'core-complex'", "core-complex"}},
        {"CODE", {"[75]", "75"}},
        {"stop|warn", {"'warn'", "warn"}},
        {"stall", {"'auto'", "auto"}},
        {"REGEX", {"'step'", "step"}},
        {"TIME", {"'tomorrow 2am'", "tomorrow 2am", "at +[-0-9]+ 0[23]:00:00"}},
        {"name", {"'word'", "word", "group word"}},
        {"kind", {"'service'", "", "service a"}},
        {"command", {"['y', 'z']", "y z"}},
        {"each", {"'lines'", file, "each +2 items"}},
        {"null", {"true", "", "each +1 item", "each = 'lines'"}},
        {"on_failure", {"'continue'", "", "on_failure +continue"}},
        {"free_ports", {"'P'", "P"}},
        {"env", {"{ A = 'b' }", "A=b"}},
        {"env_file", {"'lines'", file, "env +B=2"}},
        {"ready", {"{ port = 80 }", "", "ready.port +80"}},
        {"live", {"{ port = 80, every = 2 }", "", "live.port +80\n +live.every +2s"}},
        {"PATTERN", {"'src/app.py'", "src/app.py"}},
        {"retries", {"3", "3", "restart +on-failure\n +max_restarts +3"}},
        {"restart", {"'always'", "always"}},
        {"restart_delay", {"'7s'", "7s"}},
        {"healthy_after", {"'7s'", "7s"}},
        {"stop_scope", {"'main'", "main"}}};
    if (option.scope == Scope::task && option.key == "after") {
      return {"'b'\n[tasks.b]\ncommand = 'x'", "b"};
    }
    if (option.scope == Scope::task && option.key == "max_restarts") {
      return {"3", "3", "", "restart = 'always'"};
    }
    return samples.at(samples.contains(option.key) ? option.key : option.flag.value);
  }

  std::string write(const std::string& name, const std::string& text) const {
    std::string path = fmt::format("{}/{}", folder_.path(), name);
    std::ofstream{path} << text;
    return path;
  }

  // Resolves a file with one task, as `check` does. `top` and `in_task` are lines for the file.
  files::GroupFile resolve(const std::string& top, const std::string& in_task,
                           std::vector<std::string> flags = {}) const {
    const std::string text = fmt::format(
        "{}\n{}\n{}\n[tasks.a]\n{}\n{}\n", top,
        top.starts_with("rendezvous =") ? "" : "rendezvous = 'etcd://host:1/job'",
        top.starts_with("nodes =") ? "" : "nodes = 2",
        in_task.find("\ncommand = [") != std::string::npos ? "" : "command = 'x'", in_task);
    flags.insert(flags.end(), {"-f", write("group.toml", text)});
    return resolve_group(parse_arguments(check_command(), flags));
  }

  files::GroupFile by_key(const SpecOption& option, const Sample& sample) const {
    const std::string line = fmt::format("{} = {}", option.key, sample.toml);
    return option.is_for_tasks() ? resolve("", sample.beside + "\n" + line) : resolve(line, "");
  }

  // All that a daemon would be sent, with each task's own surroundings.
  static std::string on_the_wire(files::GroupFile group) {
    for (TaskSpec& task : group.spec.tasks) {
      if (!task.surroundings) task.surroundings = group.spec.surroundings;
    }
    // It also has the variables that are given for all tasks, for the sake of clean-ups.
    group.spec.surroundings.reset();
    group.spec.files.clear();
    for (TaskSpec& task : group.spec.tasks) {
      for (const auto& [name, value] : task.env) {
        std::erase(task.surroundings->environment, fmt::format("{}={}", name, value));
        std::erase(task.surroundings->declared, name);
      }
    }
    return detail::to_wire(group.spec).DebugString();
  }

 private:
  test::ScratchFolder folder_;
};

TEST_F(OptionTable, EachKeyChangesTheSubmissionAndCheckShowsIt) {
  for (const SpecOption& option : files::spec_options()) {
    SCOPED_TRACE(option.key);
    const Sample sample = sample_for(option);
    const files::GroupFile with = by_key(option, sample);
    const files::GroupFile without = resolve("", sample.beside);
    const std::string shown =
        sample.shown.empty() ? fmt::format("  {} +{}", option.key, sample.word) : sample.shown;
    EXPECT_NE(on_the_wire(with), on_the_wire(without));
    EXPECT_THAT(spec_text(as_checked(with)), testing::ContainsRegex(shown + "\n"));
    EXPECT_THAT(spec_text(as_checked(without)), testing::Not(testing::ContainsRegex(shown + "\n")));
  }
}

TEST_F(OptionTable, EachFlagGivesTheSameSpecAsItsKey) {
  for (const SpecOption& option : files::spec_options()) {
    if (option.flag.name.empty()) continue;
    SCOPED_TRACE(option.flag.name);
    const Sample sample = sample_for(option);
    std::vector<std::string> flags{"--" + option.flag.name};
    if (!option.flag.value.empty()) flags.push_back(sample.word);
    if (option.key == "null") flags.insert(flags.end(), {"--each", write("lines", "A=1\nB=2\n")});
    EXPECT_EQ(on_the_wire(resolve("", "", flags)), on_the_wire(by_key(option, sample)));
  }
}

TEST_F(OptionTable, AKeyAtTheTopIsTheDefaultForTasks) {
  for (const SpecOption& option : files::spec_options()) {
    if (option.scope != Scope::any_task) continue;
    SCOPED_TRACE(option.key);
    const Sample sample = sample_for(option);
    const std::string& key = option.top_key.empty() ? option.key : option.top_key;
    EXPECT_EQ(on_the_wire(resolve(fmt::format("{} = {}", key, sample.toml), "")),
              on_the_wire(by_key(option, sample)));
  }
}

TEST_F(OptionTable, NoKeyOrFlagIsDeclaredTwice) {
  std::multiset<std::string> names;
  for (const SpecOption& option : files::spec_options()) {
    if (option.is_for_tasks()) names.insert("tasks.a." + option.key);
    if (option.scope != Scope::task) {
      names.insert(option.top_key.empty() ? option.key : option.top_key);
    }
  }
  for (const Option& option : run_command().options) {
    names.insert("--" + option.name);
    if (option.letter != 0) names.insert(std::string{'-', option.letter});
  }
  for (const std::string& name : names) EXPECT_EQ(names.count(name), 1U) << name;
}

}  // namespace
}  // namespace tether::cli
