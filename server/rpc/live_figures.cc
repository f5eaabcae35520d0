#include "server/rpc/live_figures.h"

#include "common/os/process.h"
#include "common/text.h"
#include "daemon/keeper/formats/log_reader.h"

namespace tether::server {
namespace {

constexpr std::uint64_t kLiveTail = 4096;
constexpr std::size_t kLongestLiveLine = 300;

struct Sample {
  int place = 0;  // Among the response's tasks.
  std::string record;
  std::optional<os::ProcessId> keeper;  // If the task runs.

  core::Duration cpu_time{};
  std::uint64_t rss = 0;
  std::string last_line;
};

// A progress bar's last state counts as a line.
std::string last_line_in(const std::string& record) {
  keeper::LogReader reader{record};
  const std::uint64_t end = reader.find_end();
  reader.seek(end - std::min(end, kLiveTail));
  std::string text;
  while (reader.position() < end) {
    const std::optional<keeper::Frame> frame = reader.peek(kLiveTail);
    if (!frame) break;
    text += frame->data;
    reader.skip_to(frame->end());
  }
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return common::shorten(common::to_utf8(text.substr(text.find_last_of("\r\n") + 1)),
                         kLongestLiveLine);
}

void measure(Sample& sample) {
  sample.last_line = last_line_in(sample.record);
  const std::optional<os::Process> keeper =
      sample.keeper ? os::find_process(*sample.keeper) : std::nullopt;
  if (!keeper) return sample.keeper.reset();
  for (const os::Process& process : os::descendants_of(keeper->id)) {
    sample.cpu_time += process.cpu_time + process.children_cpu_time;
    sample.rss += process.rss;
  }
}

}  // namespace

void finish_with_live_figures(const Daemon& daemon, GetGroupCall& call, const core::Group& group) {
  std::vector<Sample> wanted;
  for (int place = 0; place < call.response.group().tasks_size(); ++place) {
    const core::TaskIndex index = call.response.group().tasks(place).index();
    const core::TaskAttempt& attempt = group.attempt(index);
    if (!attempt.pid) continue;
    wanted.push_back({place, daemon.supervisor.layout().record(group.key_of(index))});
    if (!attempt.gone) wanted.back().keeper = {attempt.keeper.pid, attempt.keeper.start_ticks};
  }
  runtime::offload(
      daemon.supervisor.loop(), daemon.supervisor.file_workers(), call,
      [samples = std::move(wanted)]() mutable {
        for (Sample& sample : samples) measure(sample);
        return std::move(samples);
      },
      [&](const std::vector<Sample>& samples) {
        for (const Sample& sample : samples) {
          v1::Task& task = *call.response.mutable_group()->mutable_tasks(sample.place);
          task.set_last_line(sample.last_line);
          if (!sample.keeper) continue;
          task.set_rss_bytes(sample.rss);
          task.set_cpu_seconds(std::chrono::duration<double>{sample.cpu_time}.count());
        }
        daemon.finish_when_stored(call);
      });
}

}  // namespace tether::server
