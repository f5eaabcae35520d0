#include "tether/client.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include <fmt/format.h>
#include "client/src/connection/connection.h"
#include "client/src/streams.h"
#include "client/src/wire/convert.h"
#include "common/os/process_handle.h"
#include "common/parse_number.h"
#include "common/text.h"
#include "tether/error.h"

namespace tether {
namespace {

using namespace std::chrono_literals;
using detail::Connection;
using detail::Link;
using detail::Stub;

constexpr std::size_t kLargestPage = 500;
constexpr auto kAnswerTime = 15s;
constexpr auto kRetryPause = 10ms;

v1::ListGroupsRequest::Filter wire_filter(GroupFilter filter) {
  switch (filter) {
    case GroupFilter::all:
      break;
    case GroupFilter::live:
      return v1::ListGroupsRequest::FILTER_LIVE;
    case GroupFilter::ended:
      return v1::ListGroupsRequest::FILTER_ENDED;
  }
  return v1::ListGroupsRequest::FILTER_UNSPECIFIED;
}

QueueStatus queue_from_wire(const v1::Queue& queue) {
  return {.name = queue.name(),
          .slots = queue.slots(),
          .paused = queue.paused(),
          .running = queue.running(),
          .queued = queue.queued()};
}

bool is_gone(const grpc::Status& status) {
  return status.error_code() == grpc::UNAVAILABLE || status.error_code() == grpc::CANCELLED;
}

struct RunningDaemon {
  std::shared_ptr<Link> link;
  DaemonStatus status;
};

// Asks whichever daemon runs now, and starts none. If none does, `error` is as in DialResult.
std::optional<RunningDaemon> find_daemon(Connection& connection, int& error) {
  const auto deadline = detail::Clock::now() + kAnswerTime;
  for (; detail::Clock::now() < deadline; std::this_thread::sleep_for(kRetryPause)) {
    const std::shared_ptr<Link> link = connection.link(error);
    if (!link && (error == EAGAIN || (error == ENOENT && connection.endpoint().is_claimed())))
      continue;
    if (!link) return std::nullopt;
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kAnswerTime);
    v1::GetDaemonResponse response;
    const grpc::Status status = link->stub->GetDaemon(&context, {}, &response);
    if (status.ok()) return RunningDaemon{link, detail::from_wire(response)};
    if (!is_gone(status) && status.error_code() != grpc::DEADLINE_EXCEEDED) {
      detail::throw_status(status);
    }
    connection.drop(link);
  }
  throw Error(ErrorCode::unavailable,
              fmt::format("the daemon at {} does not answer", connection.endpoint().address()));
}

// Returns false if the daemon went away without saying that it had done as asked.
bool shut_down(const RunningDaemon& daemon, const StopDaemonOptions& options) {
  // In another pid namespace the daemon's pid is useless, so we wait for its socket to close.
  std::optional<os::ProcessHandle> process;
  // gVisor gives our own pid as the peer's, so there the name has to do.
  if (const auto found = os::find_process(daemon.status.pid);
      found && (daemon.link->pid == daemon.status.pid ||
                (daemon.link->pid == ::getpid() && found->name == "tetherd"))) {
    process.emplace(found->id);
  }
  v1::ShutdownRequest request;
  request.set_keep_tasks(options.keep_tasks);
  grpc::ClientContext context;
  v1::ShutdownResponse response;
  const grpc::Status status = daemon.link->stub->Shutdown(&context, request, &response);
  if (!status.ok() && !is_gone(status)) detail::throw_status(status);

  if (process) {
    process->await_exit(status.ok() ? std::chrono::milliseconds::max() : 1000ms);
  } else {
    pollfd closed{.fd = daemon.link->socket.get(), .events = POLLRDHUP};
    TEMP_FAILURE_RETRY(::poll(&closed, 1, status.ok() ? -1 : 1000));
  }
  return status.ok();
}

}  // namespace

Client::Client() : Client(ClientOptions{}) {}

Client::Client(ClientOptions options)
    : connection_(std::make_shared<Connection>(std::move(options))) {}

Group Client::submit(const GroupSpec& spec, const SubmitOptions& options) const {
  v1::SubmitRequest request;
  *request.mutable_spec() = detail::to_wire(spec);
  if (!spec.surroundings) {
    *request.mutable_spec()->mutable_surroundings() =
        detail::to_wire(connection_->default_surroundings(detail::uses_inherited_folder(spec)));
  }
  request.set_request_id(options.request_id.empty()
                             ? detail::random_request_id()
                             : detail::checked_text(options.request_id, "the request id"));
  request.set_attached(options.attached);
  request.set_hold_output(options.hold_output);
  request.set_join_streams(options.join_streams);
  request.set_keep_output(options.keep_output);
  request.set_parent(detail::checked_text(options.parent, "the parent task"));
  request.set_more_items(options.more_items);
  if (spec.start_at || spec.delay) connection_->require_scheduling();
  const v1::SubmitResponse response = connection_->call(&Stub::Submit, request);
  connection_->warn_of_differences();
  connection_->warn(response.warning());
  // An older daemon would take the first items for all of them. It refuses this call.
  if (options.more_items) group(response.id()).add_items(0, {});
  return group(response.id());
}

Group Client::group(GroupId id) const { return {connection_, id}; }

Group Client::group(std::string_view id_or_name) const {
  if (id_or_name.empty()) {
    throw Error(ErrorCode::invalid_argument, "a group's id or name cannot be empty");
  }
  if (const auto id = common::parse_number<GroupId>(id_or_name)) return group(*id);

  v1::GetGroupRequest request;
  request.set_group(detail::checked_text(id_or_name, "the group name"));
  request.set_page_size(1);
  return group(connection_->call(&Stub::GetGroup, request).group().id());
}

Target Client::target(std::string_view target) const {
  const std::size_t slash = target.find('/');
  Group whole = group(target.substr(0, slash));
  if (slash == std::string_view::npos) return whole;
  return whole.task(target.substr(slash + 1));
}

std::vector<GroupStatus> Client::list(const ListOptions& options) const {
  const std::size_t limit = options.limit.value_or(SIZE_MAX);
  v1::ListGroupsRequest request;
  request.set_filter(wire_filter(options.filter));
  std::vector<GroupStatus> groups;
  while (groups.size() < limit) {
    if (options.queue.empty()) request.set_page_size(std::min(kLargestPage, limit - groups.size()));
    const v1::ListGroupsResponse page = connection_->call(&Stub::ListGroups, request);
    for (const v1::Group& wire : page.groups()) {
      const bool is_wanted = options.queue.empty() || wire.queue() == options.queue;
      if (is_wanted && groups.size() < limit) groups.push_back(detail::summary_from_wire(wire));
    }
    if (page.next_page_token().empty()) break;
    request.set_page_token(page.next_page_token());
  }
  return groups;
}

std::vector<ChainLink> Client::restart_chain(const std::vector<GroupId>& groups,
                                             const RestartChainOptions& options) const {
  v1::RestartChainRequest request;
  for (const GroupId id : groups) request.add_groups(std::to_string(id));
  request.set_failed_only(options.failed_only);
  request.set_request_id(detail::random_request_id());
  const v1::RestartChainResponse response = connection_->call(&Stub::RestartChain, request);
  connection_->warn_of_differences();
  for (const std::string& warning : response.warnings()) connection_->warn(warning);
  std::vector<ChainLink> links;
  for (const v1::ChainLink& link : response.links()) {
    links.push_back({link.id(), link.new_id() != 0 ? std::optional{link.new_id()} : std::nullopt});
  }
  return links;
}

QueueStatus Client::set_queue(std::string_view name, const QueueOptions& options) const {
  v1::SetQueueRequest request;
  request.set_name(detail::checked_text(name, "the queue name"));
  if (options.slots) request.set_slots(*options.slots);
  if (options.paused) request.set_paused(*options.paused);
  return queue_from_wire(connection_->call(&Stub::SetQueue, request).queue());
}

std::vector<QueueStatus> Client::queues() const {
  const auto response = connection_->call(&Stub::ListQueues, v1::ListQueuesRequest{});
  std::vector<QueueStatus> queues;
  for (const v1::Queue& queue : response.queues()) queues.push_back(queue_from_wire(queue));
  return queues;
}

InterruptedQueue Client::interrupt_queue(std::string_view name, std::string_view reason,
                                         const InterruptQueueOptions& options) const {
  v1::InterruptQueueRequest request;
  request.set_name(detail::checked_text(name, "the queue name"));
  request.set_reason(common::to_utf8(reason));
  if (options.grace) *request.mutable_grace() = detail::to_wire(*options.grace);
  request.set_force(options.force);
  request.set_all_users(options.all_users);
  const v1::InterruptQueueResponse response = connection_->call(&Stub::InterruptQueue, request);
  return {{response.ids().begin(), response.ids().end()}, response.others()};
}

QueueStatus Client::remove_queue(std::string_view name) const {
  v1::RemoveQueueRequest request;
  request.set_name(detail::checked_text(name, "the queue name"));
  return queue_from_wire(connection_->call(&Stub::RemoveQueue, request).queue());
}

void Client::read_events(const EventOptions& options, const EventHandler& handler) const {
  detail::read_events(*connection_, std::nullopt, options, handler);
}

std::string Client::address() const { return connection_->endpoint().address(); }

Surroundings Client::default_surroundings() const { return connection_->default_surroundings(); }

DaemonStatus Client::start_daemon() const {
  return detail::from_wire(connection_->call(&Stub::GetDaemon, v1::GetDaemonRequest{}));
}

std::optional<DaemonStatus> Client::daemon_status() const {
  if (connection_->endpoint().remote()) return start_daemon();
  int error = 0;
  const std::optional<RunningDaemon> daemon = find_daemon(*connection_, error);
  return daemon ? std::optional{daemon->status} : std::nullopt;
}

bool Client::stop_daemon(const StopDaemonOptions& options) const {
  if (connection_->endpoint().remote()) {
    v1::ShutdownRequest request;
    request.set_keep_tasks(options.keep_tasks);
    connection_->call(&Stub::Shutdown, request);
    return true;
  }
  for (bool asked = false;; asked = true) {
    int error = 0;
    const std::optional<RunningDaemon> daemon = find_daemon(*connection_, error);
    if (daemon) {
      if (shut_down(*daemon, options)) return true;
      connection_->drop(daemon->link);
    } else if (error == ECONNREFUSED &&
               (connection_->endpoint().can_start() || (asked && !options.keep_tasks))) {
      // It was killed. Its groups run on and its warden may bring it back, so stop the next one.
      start_daemon();
    } else {
      return asked;
    }
  }
}

}  // namespace tether
