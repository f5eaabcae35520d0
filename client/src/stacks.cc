// Stacks and profiles, which share their frames.

#include "tether/stacks.h"

#include <google/protobuf/util/json_util.h>

#include "client/src/connection/connection.h"
#include "client/src/wire/convert.h"
#include "client/src/wire/parse_samples.h"
#include "tether/error.h"
#include "tether/group.h"

namespace tether {
namespace {

template <typename Wire>
std::vector<Frame> frames_from(const Wire& frames) {
  std::vector<Frame> converted;
  for (const v1::Frame& frame : frames)
    converted.push_back({frame.function(), frame.file(), frame.line()});
  return converted;
}

ProcessStack process_from(const v1::ProcessStack& process) {
  ProcessStack converted{
      .pid = process.pid(), .command = process.command(), .note = process.note()};
  for (const v1::ThreadStack& thread : process.threads()) {
    converted.threads.push_back({.ids = {thread.ids().begin(), thread.ids().end()},
                                 .name = thread.name(),
                                 .state = thread.state(),
                                 .wait_channel = thread.wait_channel(),
                                 .native_frames = frames_from(thread.native_frames()),
                                 .python_frames = frames_from(thread.python_frames())});
  }
  return converted;
}

Stacks stacks_from(const v1::Stacks& stacks) {
  Stacks converted{.time = detail::from_wire(stacks.time()),
                   .reason = stacks.reason(),
                   .notes = {stacks.notes().begin(), stacks.notes().end()}};
  for (const v1::StackGroup& group : stacks.groups()) {
    converted.groups.push_back({.tasks = {group.tasks().begin(), group.tasks().end()},
                                .summary = group.summary(),
                                .odd = group.odd()});
    for (const v1::ProcessStack& process : group.processes())
      converted.groups.back().processes.push_back(process_from(process));
  }
  return converted;
}

template <typename Wire>
std::optional<std::uint32_t> launched_rank_in(const Wire& message) {
  return message.has_rank() ? std::optional{message.rank()} : std::nullopt;
}

RankProfile rank_profile_from(const v1::RankProfile& rank) {
  RankProfile converted{.task = rank.task(),
                        .rank = launched_rank_in(rank),
                        .pid = rank.pid(),
                        .samples = rank.samples(),
                        .working = rank.working(),
                        .waiting = rank.waiting(),
                        .starved = rank.starved()};
  for (const v1::ProfilePlace& place : rank.places())
    converted.places.push_back({place.summary(), place.share(), place.waiting()});
  for (const v1::ProfileStack& stack : rank.stacks()) {
    converted.stacks.push_back(
        {{stack.frames().begin(), stack.frames().end()}, stack.share(), stack.waiting()});
  }
  return converted;
}

Profile profile_from(const v1::Profile& profile) {
  Profile converted{.time = detail::from_wire(profile.time()),
                    .duration = detail::from_wire(profile.duration()),
                    .frames = frames_from(profile.frames()),
                    .notes = {profile.notes().begin(), profile.notes().end()}};
  for (const v1::RankProfile& rank : profile.ranks())
    converted.ranks.push_back(rank_profile_from(rank));
  if (const v1::Straggler& slow = profile.straggler(); profile.has_straggler())
    converted.straggler = {slow.task(), launched_rank_in(slow), slow.share(), slow.summary()};
  return converted;
}

template <typename Message>
Message message_in(const std::string& json) {
  Message message;
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  if (!google::protobuf::util::JsonStringToMessage(json, &message, options).ok())
    throw Error{ErrorCode::internal, "the output of the sampling program cannot be read"};
  return message;
}

}  // namespace

Stacks detail::parse_stacks(const std::string& json) {
  return stacks_from(message_in<v1::Stacks>(json));
}

Profile detail::parse_profile(const std::string& json) {
  return profile_from(message_in<v1::Profile>(json));
}

Profile Target::profile(Duration duration, std::stop_token stop) const {
  v1::TakeProfileRequest request;
  request.set_target(wire_name());
  request.set_all_nodes(all_nodes_);
  *request.mutable_duration() = detail::to_wire(duration);
  const detail::CallOptions options{.blocking = true, .stop = std::move(stop)};
  return profile_from(connection_->call(&detail::Stub::TakeProfile, request, options).profile());
}

Stacks Target::stacks() const {
  v1::TakeStacksRequest request;
  request.set_target(wire_name());
  request.set_all_nodes(all_nodes_);
  return stacks_from(connection_->call(&detail::Stub::TakeStacks, request).stacks());
}

std::vector<Stacks> Group::stored_stacks() const {
  v1::GetStacksRequest request;
  request.set_group(std::to_string(id_));
  request.set_all_nodes(all_nodes_);
  const v1::GetStacksResponse response = connection_->call(&detail::Stub::GetStacks, request);
  std::vector<Stacks> stored;
  for (const v1::Stacks& stacks : response.stacks()) stored.push_back(stacks_from(stacks));
  return stored;
}

}  // namespace tether
