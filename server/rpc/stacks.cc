// RPCs about stacks and profiles. Each taking is a job, and its result is a line of JSON in that
// job's log.

#include <google/protobuf/util/json_util.h>

#include <sstream>

#include "common/text.h"
#include "common/units.h"
#include "daemon/core/rules/stack_comparison.h"
#include "daemon/keeper/formats/log_reader.h"
#include "server/convert/to_proto.h"
#include "server/rpc/handlers.h"

namespace tether::server {
namespace {

constexpr std::size_t kLargestTaking = 16 << 20;

// Reads from disk, so it runs off the loop.
v1::Stacks read_taking(const runtime::Layout& layout, core::GroupId group,
                       const core::StoredStacks& taking) {
  std::string out;
  std::string err;
  keeper::LogReader reader{layout.record({group, core::Role::stacks, 0, taking.job})};
  while (const std::optional<keeper::Frame> frame = reader.peek(keeper::kLargestFrame)) {
    if (frame->end() > kLargestTaking) break;
    (frame->stream == keeper::Stream::out ? out : err) += frame->data;
    reader.skip_to(frame->end());
  }
  v1::Stacks stacks;
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  if (!google::protobuf::util::JsonStringToMessage(out, &stacks, options).ok()) {
    stacks.Clear();
    err.erase(err.find_last_not_of('\n') + 1);
    stacks.add_notes("no stacks could be taken" +
                     (err.empty() ? "" : ": " + common::to_utf8(common::shorten(err, 500))));
  }
  std::istringstream lines{err};
  for (std::string line; std::getline(lines, line);) {
    if (core::summary_in(line)) stacks.add_places(common::to_utf8(line));
  }
  to_proto(taking.time, *stacks.mutable_time());
  stacks.set_reason(common::to_utf8(taking.reason));
  return stacks;
}

bool is_over(const core::Group& group, std::uint32_t job) {
  const core::HelperJob& latest = group.run.stacks->job;
  if (latest.attempt == job) return !latest.is_running();
  // Its tasks may have ended before its turn came.
  return latest.attempt > job || group.watch->waiting_requests.empty();
}

// A profile can have megabytes, so this runs off the loop.
v1::Profile read_profile(const std::string& json) {
  v1::Profile profile;
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  if (!google::protobuf::util::JsonStringToMessage(json, &profile, options).ok()) {
    throw core::Refusal{core::Refusal::Code::over_limit,
                        "the profile was not kept whole: the daemon's disk is full, or its "
                        "log_size is too small"};
  }
  return profile;
}

void answer_with_profile(const Daemon& daemon, TakeProfileCall& call, std::string json,
                         core::WallTime began) {
  runtime::offload(
      daemon.supervisor.loop(), daemon.supervisor.file_workers(), call,
      [json = std::move(json)] { return read_profile(json); },
      [&call, began](v1::Profile profile) {
        to_proto(began, *profile.mutable_time());
        *call.response.mutable_profile() = std::move(profile);
        call.finish();
      });
}

}  // namespace

core::Duration profile_duration(const v1::TakeProfileRequest& request) {
  if (!request.has_duration()) return common::kDefaultProfile;
  const std::chrono::duration<double> wanted{static_cast<double>(request.duration().seconds()) +
                                             request.duration().nanos() / 1e9};
  if (wanted < common::kShortestProfile || wanted > common::kLongestProfile)
    throw core::Refusal{core::Refusal::Code::invalid, common::kProfileLimits};
  return std::chrono::round<core::Duration>(wanted);
}

void serve(const Daemon& daemon, TakeStacksCall& call) {
  runtime::Supervisor& supervisor = daemon.supervisor;
  const core::Target target = core::Target::parse(call.request.target());
  supervisor.with_group(call, target, [&, target](const core::Group& found) {
    if (has_ended(found.run.state)) {
      throw core::Refusal{
          core::Refusal::Code::wrong_state,
          label(found) + " has ended; `tether why` shows the stacks stored with it"};
    }
    const core::GroupId id = found.id();
    const core::StoredStacks taking{supervisor.step(core::TakeStacks{id, target.task}).stacks_job,
                                    runtime::now().wall};
    supervisor.watch(call, id, [&, id, taking](const core::Group& group, auto) {
      if (call.response.id() != 0 || !is_over(group, taking.job)) return;
      call.response.set_id(number(id));
      runtime::offload(
          supervisor.loop(), supervisor.file_workers(), call,
          [&layout = supervisor.layout(), id, taking] { return read_taking(layout, id, taking); },
          [&](v1::Stacks stacks) {
            *call.response.mutable_stacks() = std::move(stacks);
            call.finish();
          });
    });
  });
}

void serve(const Daemon& daemon, GetStacksCall& call) {
  runtime::Supervisor& supervisor = daemon.supervisor;
  const core::Target target = core::Target::parse_group(call.request.group());
  supervisor.with_run(call, target, [&](const core::GroupRun& run) {
    const auto read_all = [&layout = supervisor.layout(), id = run.id,
                           takings = run.stacks->finished()] {
      v1::GetStacksResponse response;
      response.set_id(number(id));
      for (const core::StoredStacks& taking : takings) {
        *response.add_stacks() = read_taking(layout, id, taking);
      }
      return response;
    };
    runtime::offload(supervisor.loop(), supervisor.file_workers(), call, read_all,
                     [&](v1::GetStacksResponse response) {
                       call.response = std::move(response);
                       call.finish();
                     });
  });
}

void serve(const Daemon& daemon, TakeProfileCall& call) {
  const core::Target target = core::Target::parse(call.request.target());
  const core::Duration duration = profile_duration(call.request);
  daemon.supervisor.with_group(call, target, [&, target, duration](const core::Group& group) {
    if (has_ended(group.run.state) || group.run.state == core::GroupState::paused) {
      throw core::Refusal{core::Refusal::Code::wrong_state,
                          label(group) +
                              (has_ended(group.run.state) ? " has ended" : " is paused") +
                              ", and only a running group can be profiled"};
    }
    call.response.set_id(number(group.id()));
    const auto on_end = [&, began = runtime::now().wall](std::string output,
                                                         const std::string& error) {
      if (error.empty()) return answer_with_profile(daemon, call, std::move(output), began);
      throw core::Refusal{core::Refusal::Code::wrong_state,
                          "no profile could be taken: " + common::to_utf8(error)};
    };
    call.keep(daemon.profiles.start(group, target.task, duration, call.guard(on_end)));
    // The job's files are in the group's folder, which this keeps from being pruned.
    daemon.supervisor.watch(call, group.id(), [](const core::Group&, auto) {});
  });
}

}  // namespace tether::server
