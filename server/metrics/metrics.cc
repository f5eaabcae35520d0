#include "server/metrics/metrics.h"

#include <fmt/format.h>
#include <algorithm>
#include <cctype>

#include "common/text.h"
#include "common/version.h"
#include "tether/v1/status.pb.h"

namespace tether::server {
namespace {

using Samples = std::map<std::string, std::uint64_t>;  // By the value of a label.

class MetricsPage {
 public:
  // A name that ends in "_total" is a counter's.
  void add(const std::string& name, const std::string& help, const std::string& label,
           const Samples& samples) {
    text += fmt::format("# HELP tether_{0} {1}\n# TYPE tether_{0} {2}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge");
    for (const auto& [value, count] : samples) {
      text += "tether_" + name;
      if (!label.empty()) text += fmt::format("{{{}={}}}", label, quoted_label(value));
      text += fmt::format(" {}\n", count);
    }
  }
  void add(const std::string& name, const std::string& help, std::uint64_t count) {
    add(name, help, "", {{"", count}});
  }

  std::string text;

 private:
  static std::string quoted_label(const std::string& value) {
    std::string quoted = "\"";
    for (const char c : common::printable(value)) {
      if (c == '"' || c == '\\') quoted += '\\';
      quoted += c;
    }
    return quoted + "\"";
  }
};

std::string kind_name(int kind) {
  std::string name = v1::CauseKind_Name(kind).substr(std::string_view{"CAUSE_KIND_"}.size());
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name;
}

void add_live_groups(MetricsPage& page, const core::Core& core) {
  Samples groups{{"queued", 0}, {"running", 0}, {"paused", 0}, {"stopping", 0}};
  Samples tasks{{"pending", 0}, {"running", 0}};
  std::uint64_t taken_gpus = 0;
  std::uint64_t stuck = 0;
  for (const auto& [id, group] : core.groups()) {
    if (has_ended(group.run.state)) continue;
    ++groups[std::string{name_of(group.run.state)}];
    tasks["pending"] += group.run.counts.pending;
    tasks["running"] += group.run.counts.running;
    taken_gpus += group.run.placement->gpus.size();
    if (group.run.sampling->stuck) ++stuck;
  }
  page.add("groups", "Groups that have not ended.", "state", groups);
  page.add("groups_stuck", "Running groups that look stuck.", stuck);
  page.add("tasks", "Tasks that have not ended.", "state", tasks);
  page.add("gpus", "Devices that the daemon hands out.", core.settings().gpus.size());
  page.add("gpus_taken", "Devices that groups hold.", taken_gpus);
}

void add_queues(MetricsPage& page, const core::Core& core) {
  Samples slots;
  Samples running;
  Samples waiting;
  for (const auto& [name, queue] : core.queues()) {
    slots[name] = queue.slots;
    running[name] = queue.running;
    waiting[name] = queue.queued;
  }
  page.add("queue_slots", "Groups that a queue may run at once.", "queue", slots);
  page.add("queue_running_groups", "Groups that hold a slot.", "queue", running);
  page.add("queue_waiting_groups", "Groups that wait in a queue.", "queue", waiting);
}

}  // namespace

Metrics::Metrics(runtime::Supervisor& supervisor) : supervisor_(supervisor) {
  for (int kind = 1; kind <= v1::CauseKind_MAX; ++kind) causes_[kind_name(kind)] = 0;
  ends_ = supervisor.watch_ends([this](const core::Group* group) {
    const core::GroupRun& run = group->run;
    ++ended_[std::string{name_of(run.state)}];
    if (run.attempt.cause) ++causes_[kind_name(static_cast<int>(run.attempt.cause->kind))];
    stragglers_ += run.totals.stragglers;
    dropped_bytes_ += run.totals.dropped_bytes;
  });
}

std::string Metrics::render() const {
  const core::Core& core = supervisor_.core();
  MetricsPage page;
  page.add("build_info", "The daemon's version.", "version", {{common::version(), 1}});
  add_live_groups(page, core);
  add_queues(page, core);
  page.add("members", "Processes that have joined a group or hold locks.", core.members());
  page.add("store_writable", "0 while commits fail.", supervisor_.journal().error() ? 0 : 1);
  page.add("groups_ended_total", "Groups that have ended.", "state", ended_);
  page.add("causes_total", "Causes of the groups that did not succeed.", "kind", causes_);
  page.add("stragglers_total", "Processes that ended groups would have left behind.", stragglers_);
  page.add("dropped_bytes_total", "Output of ended groups that a full disk lost.", dropped_bytes_);
  return std::move(page.text);
}

}  // namespace tether::server
