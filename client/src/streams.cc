#include "client/src/streams.h"

#include <map>
#include <utility>

#include "client/src/connection/connection.h"
#include "client/src/wire/convert.h"
#include "tether/error.h"

namespace tether::detail {
namespace {

// For a task's index and attempt, the offset that reading has got to.
using Cursors = std::map<std::pair<unsigned, unsigned>, std::uint64_t>;

void copy_cursors(const Cursors& cursors, google::protobuf::RepeatedPtrField<v1::LogCursor>& wire) {
  wire.Clear();
  for (const auto& [attempt, offset] : cursors) {
    v1::LogCursor& cursor = *wire.Add();
    cursor.set_task_index(attempt.first);
    cursor.set_attempt(attempt.second);
    cursor.set_offset(offset);
  }
}

template <typename Response, typename Handler>
grpc::Status read_all(grpc::ClientReader<Response>& reader, grpc::ClientContext& context,
                      Handler handler) {
  try {
    for (Response response; reader.Read(&response);) handler(response);
  } catch (...) {
    context.TryCancel();
    throw;
  }
  return reader.Finish();
}

class LogReader {
 public:
  LogReader(Connection& connection, GroupId group, const std::string& target, bool all_nodes,
            const LogOptions& options, const LogHandler& handler)
      : connection_(connection), group_(group), options_(options), handler_(handler) {
    request_.set_target(target);
    request_.set_all_nodes(all_nodes);
    request_.set_follow(options.follow);
    if (options.tail) request_.set_tail(*options.tail);
    if (options.stream) {
      request_.set_stream(options.stream == OutputStream::out ? v1::OUTPUT_STREAM_STDOUT
                                                              : v1::OUTPUT_STREAM_STDERR);
    }
    request_.set_attempt(options.attempt);
    request_.set_progress(options.progress);
    request_.set_all_attempts(options.all_attempts);
    request_.set_hints(options.hints);
    if (is_grouped()) {
      request_.set_grouping(options.grouping == LogGrouping::in_order ? v1::LOG_GROUPING_IN_ORDER
                                                                      : v1::LOG_GROUPING_AS_ENDED);
    }
  }

  std::optional<GroupStatus> read() {
    connection_.call(
        {.blocking = options_.follow, .stop = options_.stop},
        [&](Stub& stub, grpc::ClientContext& context) { return attempt(stub, context); });
    return std::move(ended_);
  }

 private:
  bool is_grouped() const { return options_.grouping != LogGrouping::none; }

  grpc::Status attempt(Stub& stub, grpc::ClientContext& context) {
    copy_cursors(reached_, *request_.mutable_resume());
    // The last daemon may have died before it passed an acknowledgement on to a task that waits
    // for it, so everything is acknowledged again.
    unacknowledged_ = reached_;
    bool resumed = !reached_.empty();
    const grpc::Status status =
        read_all(*stub.ReadLogs(&context, request_), context, [&](v1::ReadLogsResponse& response) {
          connection_.note_answer();
          // `tail` applies to the first answer only. After a reconnection nothing may be skipped.
          // With a grouping it applies to each task when that has its turn.
          if (!is_grouped()) request_.clear_tail();
          request_.clear_hints();
          deliver(response);
          const bool due = std::exchange(resumed, false) || response.acknowledge();
          if (due && options_.acknowledge && !ended_) acknowledge(stub);
        });
    return ended_ ? grpc::Status::OK : status;
  }

  void deliver(v1::ReadLogsResponse& response) {
    if (is_grouped() && !response.is_grouped()) {
      throw Error(ErrorCode::unimplemented,
                  "the daemon is too old to keep each task's output together; replace it with "
                  "`tether daemon stop --keep-tasks`, and try again");
    }
    LogBatch batch{.task_count = response.task_count(),
                   .counts = from_wire(response.counts()),
                   .notices = {response.notices().begin(), response.notices().end()},
                   .may_grow = response.may_grow(),
                   .hints = {response.hints().begin(), response.hints().end()}};
    for (v1::LogChunk& wire : *response.mutable_chunks()) {
      const LogChunk& chunk = batch.chunks.emplace_back(from_wire(std::move(wire)));
      const std::pair key{chunk.task_index, chunk.attempt};
      reached_[key] = unacknowledged_[key] = chunk.offset + chunk.data.size();
    }
    handler_(batch);
    if (response.has_group()) ended_ = summary_from_wire(response.group());
  }

  void acknowledge(Stub& stub) {
    v1::AcknowledgeLogsRequest request;
    request.set_group(std::to_string(group_));
    copy_cursors(std::exchange(unacknowledged_, {}), *request.mutable_delivered());
    grpc::ClientContext context;
    const std::stop_callback cancel{options_.stop, [&] { context.TryCancel(); }};
    v1::AcknowledgeLogsResponse response;
    const grpc::Status status = stub.AcknowledgeLogs(&context, request, &response);
    // If the daemon or the group has gone, the stream is about to say so.
    if (!status.ok() && status.error_code() != grpc::UNAVAILABLE &&
        status.error_code() != grpc::CANCELLED && status.error_code() != grpc::NOT_FOUND) {
      throw_status(status);
    }
  }

  Connection& connection_;
  const GroupId group_;
  const LogOptions& options_;
  const LogHandler& handler_;
  v1::ReadLogsRequest request_;
  Cursors reached_;
  Cursors unacknowledged_;
  std::optional<GroupStatus> ended_;
};

}  // namespace

std::optional<GroupStatus> read_logs(Connection& connection, GroupId group,
                                     const std::string& target, bool all_nodes,
                                     const LogOptions& options, const LogHandler& handler) {
  return LogReader{connection, group, target, all_nodes, options, handler}.read();
}

void read_events(Connection& connection, std::optional<GroupId> group, const EventOptions& options,
                 const EventHandler& handler) {
  v1::ReadEventsRequest request;
  if (group) request.set_group(std::to_string(*group));
  request.set_since(options.since);
  request.set_follow(options.follow);
  request.set_notable_ends(options.notable_ends);
  const auto deliver = [&](const v1::ReadEventsResponse& response) {
    connection.note_answer();
    EventBatch batch{.oldest_seq = response.oldest_seq()};
    for (const v1::Event& event : response.events()) {
      batch.events.push_back(from_wire(event));
      if (options.notable_ends == 0) request.set_since(event.seq());
    }
    handler(batch);
  };
  connection.call({.blocking = options.follow, .stop = options.stop},
                  [&](Stub& stub, grpc::ClientContext& context) {
                    return read_all(*stub.ReadEvents(&context, request), context, deliver);
                  });
}

}  // namespace tether::detail
