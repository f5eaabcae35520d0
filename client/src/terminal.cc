#include "tether/terminal.h"

#include <mutex>
#include <random>

#include "client/src/connection/connection.h"
#include "client/src/wire/convert.h"
#include "tether/error.h"
#include "tether/group.h"

namespace tether {
namespace {

constexpr unsigned kBacklogLines = 10'000;
constexpr std::size_t kBacklogBytes = 1 << 20;
constexpr std::size_t kKeysInOneCall = 1 << 20;

std::uint64_t random_writer() {
  std::random_device random;
  return std::uint64_t{random()} << 32U | random();
}

}  // namespace

struct Terminal::State {
  State(std::shared_ptr<detail::Connection> to_daemon, Target the_task,
        v1::AttachTerminalResponse answer)
      : connection(std::move(to_daemon)), target(std::move(the_task)), joined(std::move(answer)) {}

  // A new attempt has the size that its spec says.
  void resize_again() {
    const std::lock_guard lock{size_mutex};
    try {
      if (size) target.resize_terminal(*size);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unavailable) throw;
    }
  }

  const std::shared_ptr<detail::Connection> connection;
  const Target target;
  const v1::AttachTerminalResponse joined;
  const std::uint64_t writer = random_writer();

  std::mutex keys_mutex;  // Held for a whole call, so that keys arrive in order.
  std::uint64_t keys_sent = 0;
  std::mutex size_mutex;
  std::optional<TerminalSize> size;
};

Terminal Target::attach(std::optional<TerminalSize> size) const {
  v1::AttachTerminalRequest request;
  request.set_target(wire_name());
  if (size) *request.mutable_size() = detail::to_wire(*size);
  const auto joined = connection_->call(&detail::Stub::AttachTerminal, request);
  auto state = std::make_shared<Terminal::State>(connection_, group().task(joined.task()), joined);
  state->size = size;
  return Terminal{std::move(state)};
}

const std::string& Terminal::task() const { return state_->joined.task(); }

void Terminal::read(const Handler& handler, std::stop_token stop) const {
  const v1::LogCursor& end = state_->joined.end();
  unsigned attempt = end.attempt();
  std::optional<std::string> backlog{std::in_place};
  const auto cut_backlog = [&] {
    backlog->erase(0, backlog->size() - std::min(backlog->size(), kBacklogBytes));
  };
  const auto end_backlog = [&] {
    if (!backlog) return;
    cut_backlog();
    handler({.data = *backlog, .attempt = end.attempt(), .is_backlog = true});
    backlog.reset();
  };
  // A task that has written nothing may have yet to start, and so not have got the size.
  bool has_size = end.offset() > 0;
  const auto take = [&](const LogChunk& chunk) {
    std::string_view data = chunk.data;
    if (backlog && chunk.attempt == end.attempt() && chunk.offset < end.offset()) {
      const std::string_view old = data.substr(0, end.offset() - chunk.offset);
      *backlog += old;
      if (backlog->size() > 2 * kBacklogBytes) cut_backlog();
      if (chunk.offset + old.size() < end.offset()) return;
      data.remove_prefix(old.size());
    }
    end_backlog();
    if (data.empty()) return;
    if (std::exchange(attempt, chunk.attempt) != chunk.attempt) has_size = false;
    if (!std::exchange(has_size, true)) state_->resize_again();
    handler({.data = data, .attempt = attempt});
  };
  if (end.offset() == 0) end_backlog();
  state_->target.read_logs({.follow = true, .tail = kBacklogLines, .stop = std::move(stop)},
                           [&](const LogBatch& batch) {
                             for (const LogChunk& chunk : batch.chunks) take(chunk);
                           });
  end_backlog();
}

bool Terminal::type(std::string_view keys, std::stop_token stop) const {
  v1::WriteKeysRequest request;
  request.set_target(std::to_string(state_->joined.id()) + "/" + task());
  request.set_writer(state_->writer);
  const detail::CallOptions options{.blocking = true, .stop = std::move(stop), .patient = true};
  const std::lock_guard lock{state_->keys_mutex};
  for (std::size_t at = 0; at < keys.size(); at += kKeysInOneCall) {
    request.set_offset(state_->keys_sent);
    request.set_data(std::string{keys.substr(at, kKeysInOneCall)});
    // Even if the call fails, some may arrive. Later keys must not be taken for a repeat of those.
    state_->keys_sent += request.data().size();
    if (state_->connection->call(&detail::Stub::WriteKeys, request, options).dropped())
      return false;
  }
  return true;
}

void Terminal::resize(TerminalSize size) const {
  const std::lock_guard lock{state_->size_mutex};
  state_->size = size;
  state_->target.resize_terminal(size);
}

}  // namespace tether
