#include "tether/group.h"

#include <algorithm>

#include <fmt/format.h>
#include "client/src/connection/connection.h"
#include "client/src/streams.h"
#include "client/src/wire/convert.h"
#include "common/text.h"
#include "common/units.h"
#include "tether/error.h"

namespace tether {
namespace {

using detail::CallOptions;
using detail::Connection;
using detail::Stub;

constexpr std::size_t kLargestInput = 1 << 20;

template <typename Request>
Request about_group(GroupId id) {
  Request request;
  request.set_group(std::to_string(id));
  return request;
}

template <typename Request>
Request about_target(const std::string& target) {
  Request request;
  request.set_target(target);
  return request;
}

// Takes an answer that holds a group's first page of tasks, and fetches the rest.
template <typename Response>
GroupStatus with_all_tasks(Connection& connection, const Response& first) {
  GroupStatus status = detail::from_wire(first.group());
  auto request = about_group<v1::GetGroupRequest>(status.id);
  request.set_page_token(first.next_page_token());
  while (!request.page_token().empty()) {
    const v1::GetGroupResponse page = connection.call(&Stub::GetGroup, request);
    for (const v1::Task& task : page.group().tasks())
      status.tasks.push_back(detail::from_wire(task));
    request.set_page_token(page.next_page_token());
  }
  return status;
}

GroupStatus with_troubled_tasks(Connection& connection, GroupId id, std::size_t limit,
                                bool with_retried) {
  auto request = about_group<v1::GetGroupRequest>(id);
  request.set_troubled_only(true);
  request.set_with_retried(with_retried);
  request.set_page_size(std::clamp<std::size_t>(limit, 1, UINT32_MAX));
  v1::GetGroupResponse page = connection.call(&Stub::GetGroup, request);
  GroupStatus status = detail::from_wire(page.group());
  while (status.tasks.size() < limit && !page.next_page_token().empty()) {
    request.set_page_token(page.next_page_token());
    page = connection.call(&Stub::GetGroup, request);
    for (const v1::Task& task : page.group().tasks())
      status.tasks.push_back(detail::from_wire(task));
  }
  status.tasks.resize(std::min(status.tasks.size(), limit));
  return status;
}

GroupStatus wait_for_target(Connection& connection, const std::string& target,
                            const CallOptions& options) {
  return with_all_tasks(
      connection, connection.call(&Stub::Wait, about_target<v1::WaitRequest>(target), options));
}

}  // namespace

Target::Target(std::shared_ptr<Connection> connection, GroupId id, std::string task)
    : connection_(std::move(connection)), id_(id), task_(std::move(task)) {}

std::string Target::wire_name() const {
  return task_.empty() ? std::to_string(id_) : fmt::format("{}/{}", id_, task_);
}

Group Target::group() const { return {connection_, id_}; }

Target Target::on_all_nodes() const {
  Target target = *this;
  target.all_nodes_ = true;
  return target;
}

void Target::interrupt(std::string_view reason, const InterruptOptions& options) const {
  auto request = about_target<v1::InterruptRequest>(wire_name());
  request.set_reason(common::to_utf8(reason));
  if (options.grace) *request.mutable_grace() = detail::to_wire(*options.grace);
  request.set_force(options.force);
  connection_->call(&Stub::Interrupt, request);
}

GroupStatus Target::wait(std::stop_token stop) const {
  return wait_for_target(*connection_, wire_name(), {.blocking = true, .stop = std::move(stop)});
}

std::optional<GroupStatus> Target::wait_for(Duration timeout, std::stop_token stop) const {
  const auto deadline =
      detail::Clock::now() + std::clamp(timeout, Duration::zero(), common::kLongestDuration);
  try {
    return wait_for_target(*connection_, wire_name(),
                           {.blocking = true, .deadline = deadline, .stop = std::move(stop)});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::deadline_exceeded) throw;
    return std::nullopt;
  }
}

void Target::signal(int number, const SignalOptions& options) const {
  auto request = about_target<v1::SignalRequest>(wire_name());
  request.set_signal(number);
  request.set_all_processes(options.all_processes);
  request.set_all_nodes(all_nodes_);
  connection_->call(&Stub::Signal, request, {.repeatable = false});
}

Group Target::restart(const RestartOptions& options) const {
  return send_restart(options, false).value();
}

std::optional<Group> Target::restart_if_needed(const RestartOptions& options) const {
  return send_restart(options, true);
}

std::optional<Group> Target::send_restart(const RestartOptions& options, bool allow_nothing) const {
  auto request = about_target<v1::RestartRequest>(wire_name());
  request.set_failed_only(options.failed_only);
  request.set_request_id(detail::random_request_id());
  request.set_allow_nothing(allow_nothing);
  request.set_max_parallel(options.max_parallel);
  request.set_attached(options.attached);
  request.set_hold_output(options.hold_output);
  request.set_join_streams(options.join_streams);
  request.set_keep_output(options.keep_output);
  request.set_parent(detail::checked_text(options.parent, "the parent task"));
  if (options.max_parallel > 0 || options.attached) connection_->require_scheduling();
  const v1::RestartResponse response = connection_->call(&Stub::Restart, request);
  if (response.nothing_left()) return std::nullopt;
  connection_->warn_of_differences();
  connection_->warn(response.warning());
  return Group{connection_, response.id()};
}

std::optional<GroupStatus> Target::read_logs(const LogOptions& options,
                                             const LogHandler& handler) const {
  return detail::read_logs(*connection_, id_, wire_name(), all_nodes_, options, handler);
}

bool Target::write_input(std::uint64_t offset, std::string_view data, std::stop_token stop) const {
  auto request = about_target<v1::WriteInputRequest>(wire_name());
  const CallOptions options{.blocking = true, .stop = std::move(stop)};
  for (std::size_t sent = 0; sent < data.size(); sent += kLargestInput) {
    request.set_offset(offset + sent);
    request.set_data(std::string{data.substr(sent, kLargestInput)});
    if (connection_->call(&Stub::WriteInput, request, options).closed()) return false;
  }
  return true;
}

void Target::close_input(std::uint64_t offset, std::stop_token stop) const {
  auto request = about_target<v1::WriteInputRequest>(wire_name());
  request.set_offset(offset);
  request.set_close(true);
  connection_->call(&Stub::WriteInput, request, {.blocking = true, .stop = std::move(stop)});
}

void Target::resize_terminal(TerminalSize size) const {
  auto request = about_target<v1::ResizeTerminalRequest>(wire_name());
  *request.mutable_size() = detail::to_wire(size);
  connection_->call(&Stub::ResizeTerminal, request);
}

Group::Group(std::shared_ptr<Connection> connection, GroupId id)
    : Target(std::move(connection), id, "") {}

Group Group::on_all_nodes() const {
  Group whole = *this;
  whole.all_nodes_ = true;
  return whole;
}

Target Group::task(std::string_view name) const {
  if (name.empty()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the name of a task in group {} is missing", id_));
  }
  const Target target{connection_, id_, detail::checked_text(name, "the task name")};
  return all_nodes_ ? target.on_all_nodes() : target;
}

GroupStatus Group::status() const {
  auto request = about_group<v1::GetGroupRequest>(id_);
  request.set_all_nodes(all_nodes_);
  return with_all_tasks(*connection_, connection_->call(&Stub::GetGroup, request));
}

GroupStatus Group::summary() const {
  auto request = about_group<v1::GetGroupRequest>(id_);
  request.set_page_size(1);
  return detail::summary_from_wire(connection_->call(&Stub::GetGroup, request).group());
}

void Group::status_in_pages(const std::function<void(GroupStatus)>& on_page) const {
  auto request = about_group<v1::GetGroupRequest>(id_);
  request.set_all_nodes(all_nodes_);
  do {
    const v1::GetGroupResponse page = connection_->call(&Stub::GetGroup, request);
    request.set_page_token(page.next_page_token());
    on_page(detail::from_wire(page.group()));
  } while (!request.page_token().empty());
}

std::vector<TaskStatus> Group::troubled_tasks(std::size_t limit) const {
  if (limit == 0) return {};
  return with_troubled_tasks(*connection_, id_, limit, false).tasks;
}

GroupStatus Group::notable_status(std::size_t limit) const {
  return with_troubled_tasks(*connection_, id_, limit, true);
}

GroupStatus Group::live_status(std::size_t limit) const {
  auto request = about_group<v1::GetGroupRequest>(id_);
  request.set_troubled_only(true);
  request.set_live(true);
  request.set_page_size(std::clamp<std::size_t>(limit, 1, UINT32_MAX));
  return detail::from_wire(connection_->call(&Stub::GetGroup, request).group());
}

ItemsAdded Group::add_items(std::uint64_t offset, const std::vector<std::string>& items,
                            const AddItemsOptions& options) const {
  auto request = about_group<v1::AddItemsRequest>(id_);
  request.set_offset(offset);
  request.mutable_items()->Add(items.begin(), items.end());
  request.set_last(options.last);
  request.set_error(common::to_utf8(options.error));
  request.set_detach(options.detach);
  if (options.most_pending) request.set_most_pending(*options.most_pending);
  const v1::AddItemsResponse response =
      connection_->call(&Stub::AddItems, request, {.blocking = true, .stop = options.stop});
  return {response.count(), response.ended()};
}

std::string Group::add(const TaskSpec& task) const {
  auto request = about_group<v1::AddTaskRequest>(id_);
  *request.mutable_task() = detail::to_wire(task);
  if (!task.surroundings) {
    *request.mutable_task()->mutable_surroundings() =
        detail::to_wire(connection_->default_surroundings(detail::uses_inherited_folder(task)));
  }
  request.set_request_id(detail::random_request_id());
  std::string name = connection_->call(&Stub::AddTask, request).task();
  connection_->warn_of_differences();
  return name;
}

void Group::pause() const { connection_->call(&Stub::Pause, about_group<v1::PauseRequest>(id_)); }

void Group::resume() const {
  connection_->call(&Stub::Resume, about_group<v1::ResumeRequest>(id_));
}

void Group::remove() const {
  bool repeated = false;
  connection_->call({}, [&](Stub& stub, grpc::ClientContext& context) {
    v1::RemoveResponse response;
    const grpc::Status status =
        stub.Remove(&context, about_group<v1::RemoveRequest>(id_), &response);
    // The attempt whose answer was lost may have done the work.
    const bool done = std::exchange(repeated, true) && status.error_code() == grpc::NOT_FOUND;
    return done ? grpc::Status::OK : status;
  });
}

void Group::read_events(const EventOptions& options, const EventHandler& handler) const {
  detail::read_events(*connection_, id_, options, handler);
}

}  // namespace tether
