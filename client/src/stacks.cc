#include "tether/stacks.h"

#include "client/src/connection/connection.h"
#include "client/src/wire/convert.h"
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

}  // namespace

Stacks Target::stacks() const {
  v1::TakeStacksRequest request;
  request.set_target(wire_name());
  return stacks_from(connection_->call(&detail::Stub::TakeStacks, request).stacks());
}

std::vector<Stacks> Group::stored_stacks() const {
  v1::GetStacksRequest request;
  request.set_group(std::to_string(id_));
  const v1::GetStacksResponse response = connection_->call(&detail::Stub::GetStacks, request);
  std::vector<Stacks> stored;
  for (const v1::Stacks& stacks : response.stacks()) stored.push_back(stacks_from(stacks));
  return stored;
}

}  // namespace tether
