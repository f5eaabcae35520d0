#include "daemon/runtime/keepers/keepers.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <system_error>

#include "daemon/keeper/formats/channel.h"
#include "daemon/runtime/keepers/keeper_messages.h"
#include "daemon/runtime/loop/log.h"

namespace tether::runtime {
namespace {

using namespace std::chrono_literals;
using keeper::Command;

// A launch fails if this many keepers in a row exit before their first report.
constexpr int kMostSilentTries = 8;
constexpr auto kSpareTime = 100ms;

}  // namespace

// A connection to one keeper.
struct Keepers::Line {
  Line(Loop& loop, common::Fd socket) : channel(std::move(socket)), watch(loop, channel.fd()) {}

  keeper::Channel channel;
  Watch watch;
};

struct Keepers::Link {
  Link(Loop& loop, core::Launch what) : launch(std::move(what)), retry(loop) {}

  // Sends the command now if the keeper is listening, and again on each later connection. A later
  // command of the same kind takes its place.
  void order(const Command& command) {
    orders[command.command_case()] = command;
    if (heard) line->channel.send(command);
  }

  void on_report(const keeper::Report& report) {
    keys.on_report(report, !heard);
    if (!std::exchange(heard, true)) {
      launch.program.reset();
      launch.recovered = true;
      failures = 0;
      for (const Command& signal : std::exchange(signals, {})) line->channel.send(signal);
      for (const auto& [kind, command] : orders) line->channel.send(command);
    }
    send_keys();
    output_bytes = report.output_bytes();
    if (const auto watched = orders.find(Command::kWatchOutput);
        watched != orders.end() && watched->second.watch_output() < output_bytes) {
      orders.erase(watched);
    }
    if (const auto pending = orders.find(Command::kInput); pending != orders.end()) {
      const Command::Input& input = pending->second.input();
      const bool taken = report.input_offset() >= input.offset() + input.data().size();
      if (report.input_closed() || (taken && !input.close())) end_input(report.input_closed());
    }
  }

  void send_keys() {
    if (!heard) return;
    if (const std::optional<Command> command = keys.take_command()) line->channel.send(*command);
  }

  void end_input(bool closed) {
    orders.erase(Command::kInput);
    if (input_done) std::exchange(input_done, nullptr)(closed);
  }

  core::Launch launch;
  bool stored = false;         // It has been given the go-ahead.
  bool sent = false;           // A keeper may have had the launch.
  bool heard = false;          // A report has come on this connection.
  bool maybe_started = false;  // A keeper on an earlier connection may have started it.
  bool has_waited_to_write = false;
  std::optional<Hold> unknown;  // Set if the core does not know the attempt.
  int failures = 0;
  std::unique_ptr<Line> line;
  Timer retry;

  std::map<Command::CommandCase, Command> orders;
  std::vector<Command> signals;  // Not yet sent. Unlike the orders, each is sent only once.
  std::uint64_t output_bytes = 0;
  std::function<void(bool)> input_done;
  KeyQueue keys;
  std::map<std::uint64_t, Hold> queries;
};

Keepers::Keepers(Loop& loop, Layout layout, const Cgroups& cgroups,
                 const std::string& program_folder, std::uint64_t log_limit,
                 const diagnosis::Diagnoser& diagnoser, OnReport on_report)
    : loop_(loop),
      layout_(std::move(layout)),
      cgroups_(cgroups),
      log_limit_(log_limit),
      diagnoser_(diagnoser),
      on_report_(std::move(on_report)),
      spawner_(loop, cgroups, program_folder + "/tether-keeper", [this] { connect_queued(); }),
      spare_timeout_(loop) {}

Keepers::~Keepers() = default;

Keepers::Link* Keepers::find(const core::AttemptKey& key) {
  const auto found = links_.find(key);
  return found != links_.end() ? found->second.get() : nullptr;
}

void Keepers::prepare(core::Launch launch) {
  const core::AttemptKey key = launch.key;
  if (key.role == core::Role::task && !spares_.contains(key.group) && queued_.empty()) fork_early();
  links_.emplace(key, std::make_unique<Link>(loop_, std::move(launch)));
}

void Keepers::go_ahead(const core::AttemptKey& key) {
  Link* link = find(key);
  if (link == nullptr || std::exchange(link->stored, true)) return;
  queued_.push_back(key);
  if (queued_.size() == 1) connect_queued();
}

void Keepers::skip(const core::AttemptKey& key) {
  if (find(key) != nullptr) end(key, {.exit = core::Exit{.code = 0}});
}

void Keepers::stop(const core::Stop& stop) {
  Link* link = find(stop.key);
  if (link == nullptr) return;
  link->launch.program.reset();
  if (!link->sent && !link->launch.recovered) return end(stop.key, {});
  order(stop.key, to_message(stop));
  // A launch with no program starts nothing, so it need not wait for a commit on a full disk.
  go_ahead(stop.key);
}

void Keepers::stop_unknown(const core::Stop& order, Hold until_gone) {
  prepare({.key = order.key, .recovered = true});
  find(order.key)->unknown = std::move(until_gone);
  stop(order);
}

void Keepers::kill_tasks() {
  std::vector<core::AttemptKey> tasks;
  for (const auto& [key, link] : links_) {
    if (key.role == core::Role::task) tasks.push_back(key);
  }
  for (const core::AttemptKey& key : tasks) {
    stop({.key = key, .signal = SIGKILL, .kill_at = now().time});
  }
}

void Keepers::signal(const core::SendSignal& signal) {
  Link* link = find(signal.key);
  if (link == nullptr) return;
  if (!link->heard) return link->signals.push_back(to_message(signal));
  link->line->channel.send(to_message(signal));
  flush(*link);
}

void Keepers::set_paused(const core::AttemptKey& key, bool paused) {
  Command command;
  command.set_paused(paused);
  order(key, command);
}

void Keepers::kill_unless_renewed(const core::AttemptKey& key, core::Time at) {
  Command command;
  command.set_kill_unless_renewed(at.time_since_epoch().count());
  order(key, command);
}

void Keepers::resize(const core::AttemptKey& key, core::TerminalSize size) {
  Command command;
  command.mutable_resize()->set_rows(size.rows);
  command.mutable_resize()->set_columns(size.columns);
  order(key, command);
}

void Keepers::acknowledge(const core::AttemptKey& key, std::uint64_t delivered) {
  Command command;
  command.set_delivered(delivered);
  order(key, command);
}

void Keepers::limit_log(const core::AttemptKey& key, std::uint64_t limit) {
  Command command;
  command.set_log_limit(limit);
  order(key, command);
}

void Keepers::watch_output(const core::AttemptKey& key) {
  const Link* link = find(key);
  if (link == nullptr || link->orders.contains(Command::kWatchOutput)) return;
  Command command;
  command.set_watch_output(link->output_bytes);
  order(key, command);
}

void Keepers::write_input(const core::AttemptKey& key, std::uint64_t offset, std::string data,
                          bool close, std::function<void(bool)> done) {
  Link* link = find(key);
  if (link == nullptr) return done(true);
  link->end_input(false);
  link->input_done = std::move(done);
  Command command;
  command.mutable_input()->set_offset(offset);
  command.mutable_input()->set_data(std::move(data));
  command.mutable_input()->set_close(close);
  order(key, command);
}

Hold Keepers::write_keys(const core::AttemptKey& key, Keys keys) {
  Link* link = find(key);
  if (link == nullptr) {
    keys.done(Keys::Outcome::not_running);
    return {};
  }
  Hold waiting = link->keys.add(std::move(keys));
  link->send_keys();
  flush(*link);
  return waiting;
}

void Keepers::catch_up(core::GroupId group, std::optional<core::TaskIndex> task, Action done) {
  auto once = std::make_shared<Action>(std::move(done));
  const Action finish = [once] {
    if (*once) std::exchange(*once, nullptr)();
  };
  auto patience = std::make_shared<Timer>(loop_);
  patience->start(3s, finish);
  const Hold answered = hold_until([&loop = loop_, finish, patience] { loop.post(finish); });
  Command command;
  command.set_query(++last_query_);
  const core::AttemptKey last{group, core::Role::task, task.value_or(UINT32_MAX), UINT32_MAX};
  for (auto link = links_.lower_bound({group, core::Role::task, task.value_or(0), 0});
       link != links_.end() && link->first <= last; ++link) {
    link->second->queries.emplace(last_query_, answered);
    order(link->first, command);
  }
}

void Keepers::order(const core::AttemptKey& key, const Command& command) {
  if (Link* link = find(key)) {
    link->order(command);
    flush(*link);
  }
}

void Keepers::connect_queued() {
  for (; !queued_.empty(); queued_.pop_front()) {
    Link* link = find(queued_.front());
    if (link != nullptr && !connect(*link)) return;
  }
}

// False if the spawner has no room now.
bool Keepers::connect(Link& link) {
  try {
    if (link.line = take_spare(link.launch); !link.line) link.line = std::move(early_);
    if (!link.line) {
      common::Fd connection = spawner_.fork_keeper();
      if (!connection) return false;
      link.line = std::make_unique<Line>(loop_, std::move(connection));
    }
  } catch (const std::system_error& error) {
    on_broken(link, error.what(), false);
    return true;
  }
  link.sent = true;
  link.line->channel.send(to_message(link.launch, layout_, cgroups_, log_limit_));
  flush(link);
  link.line->watch.when_readable([this, key = link.launch.key] { receive(key); });
  return true;
}

void Keepers::keep_spare(core::GroupId group, std::unique_ptr<Line> line) {
  spares_.emplace(group, std::move(line));
  drop_spares_soon();
}

// A fork takes about as long as a commit, and can go on beside it.
void Keepers::fork_early() {
  if (early_) return;
  try {
    if (common::Fd connection = spawner_.fork_keeper()) {
      early_ = std::make_unique<Line>(loop_, std::move(connection));
      drop_spares_soon();
    }
  } catch (const std::system_error&) {
    // The launch will meet the same trouble, and tell of it.
  }
}

void Keepers::drop_spares_soon() {
  if (spare_timeout_.due()) return;
  spare_timeout_.start(kSpareTime, [this] {
    spares_.clear();
    early_.reset();
  });
}

std::unique_ptr<Keepers::Line> Keepers::take_spare(const core::Launch& launch) {
  const auto spare = spares_.find(launch.key.group);
  if (spare == spares_.end() || !launch.program || !launch.program->is_item) return nullptr;
  std::unique_ptr<Line> line = std::move(spares_.extract(spare).mapped());
  Command next;
  next.set_next(true);
  line->channel.queue(next);
  return line;
}

void Keepers::flush(Link& link) {
  if (!link.line || !link.line->channel.has_unsent()) return;
  link.has_waited_to_write = true;
  link.line->watch.when_writable([this, &link] {
    link.line->channel.flush();
    flush(link);
  });
}

void Keepers::receive(const core::AttemptKey& key) {
  Link* link = find(key);
  link->line->channel.fill();
  // Each report is the whole state, so the last one is enough.
  std::optional<keeper::Report> latest;
  for (keeper::Report report; link->line->channel.take(report);) latest = std::move(report);
  if (latest && !latest->unavailable().empty()) {
    return on_broken(*link, latest->unavailable(), false);
  }
  if (latest && latest->gone()) {
    // Those who wait for the link learn of its end after the core has.
    const auto ended = links_.extract(key);
    link->heard = false;
    // A connection that has waited to write is not reused: that wait refers to this link.
    if (latest->stays() && !link->has_waited_to_write) keep_spare(key.group, std::move(link->line));
    if (link->unknown) return;
    on_report_(to_event(key, *latest, diagnoser_));
    logs_.tell({}, {key, latest->disk_bytes(), true});
    link->keys.end_all(Keys::Outcome::not_running);
    return link->end_input(true);
  }
  const bool passes_on = latest && !link->unknown;
  if (latest) {
    link->on_report(*latest);
    link->queries.erase(link->queries.begin(), link->queries.upper_bound(latest->query()));
  }
  if (link->line->channel.is_open()) {
    flush(*link);
    link->line->watch.when_readable([this, key] { receive(key); });
  } else {
    on_broken(*link, "its keeper exits without a word", true);
  }
  if (!passes_on) return;
  on_report_(to_event(key, *latest, diagnoser_));
  logs_.tell({}, {key, latest->disk_bytes()});
}

// After any break the launch is sent again, since the record says what became of the attempt.
void Keepers::on_broken(Link& link, const std::string& reason, bool reached_keeper) {
  const core::AttemptKey key = link.launch.key;
  link.line.reset();
  link.heard = false;
  link.maybe_started = link.maybe_started || reached_keeper || link.launch.recovered;
  ++link.failures;
  if (!link.maybe_started || (!link.launch.recovered && link.failures == kMostSilentTries)) {
    return end(key, {.spawn_failure = core::SpawnFailure{reason}});
  }
  if (link.failures == kMostSilentTries) {
    log(LogLevel::warning,
        fmt::format("cannot reach {}: {}", layout_.folder->unpinned(layout_.record(key)), reason));
  }
  const core::Duration delay =
      std::min<core::Duration>(1ms * (1 << std::min(link.failures, 12)), 2s);
  link.retry.start(delay, [this, &link, key] {
    link.stored = false;
    go_ahead(key);
  });
}

// Ends an attempt that no keeper will report on.
void Keepers::end(const core::AttemptKey& key, core::AttemptReport report) {
  report.key = key;
  report.gone = true;
  loop_.post([this, report = std::move(report),
              link = std::shared_ptr{std::move(links_.extract(key).mapped())}] {
    on_report_(report);
    link->keys.end_all(Keys::Outcome::not_running);
    link->end_input(true);
  });
}

}  // namespace tether::runtime
