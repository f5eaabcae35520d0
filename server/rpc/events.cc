// The stream of events.

#include "server/convert/to_proto.h"
#include "server/rpc/handlers.h"

namespace tether::server {
namespace {

constexpr std::size_t kPageSize = 200;

// Serves one ReadEvents, from the store, so an event has its number for good before anyone sees it.
class EventFollower : public std::enable_shared_from_this<EventFollower> {
 public:
  EventFollower(const Daemon& daemon, ReadEventsCall& call, std::optional<core::GroupId> group)
      : supervisor_(daemon.supervisor), call_(call), group_(group), since_(call.request.since()) {}

  void start() {
    const auto wake = call_.guard([self = shared_from_this()] {
      self->is_behind_ = true;
      if (!self->is_busy_) self->read();
    });
    if (call_.request.follow()) call_.keep(supervisor_.watch_commits(wake));
    supervisor_.journal().when_tried(wake);
  }

 private:
  struct Page {
    std::vector<core::LoggedEvent> events;
    std::uint64_t oldest = 0;
  };

  void read() {
    is_busy_ = std::exchange(is_behind_, false);
    if (!is_busy_) return;
    // A group leaves the core when its last event is stored.
    const bool is_last_read =
        !call_.request.follow() || (group_ && !supervisor_.core().find(*group_));
    supervisor_.history().read(
        call_,
        [group = group_, since = since_,
         ends = call_.request.notable_ends()](store::Reader& reader) {
          return Page{ends > 0 ? reader.notable_events(*group, ends)
                               : reader.events(group, since, kPageSize),
                      reader.oldest_event()};
        },
        [self = shared_from_this(), is_last_read](const Page& page) {
          self->send(page, is_last_read);
        });
  }

  void send(const Page& page, bool is_last_read) {
    call_.response.set_id(number(group_.value_or(core::GroupId{})));
    call_.response.set_oldest_seq(page.oldest);
    for (const core::LoggedEvent& event : page.events) {
      v1::Event& message = *call_.response.add_events();
      to_proto(event, message);
      // It is there all the same, so that the numbers have no gaps.
      if (!call_.caller.may_use(event.account)) {
        message.clear_task();
        message.clear_message();
      }
      since_ = event.seq;
    }
    const bool is_full = page.events.size() == kPageSize && call_.request.notable_ends() == 0;
    if (is_last_read && !is_full) return call_.finish();
    is_behind_ = is_behind_ || is_full;
    if (std::exchange(has_answered_, true) && page.events.empty()) return read();
    call_.write([self = shared_from_this()] { self->read(); });
  }

  runtime::Supervisor& supervisor_;
  ReadEventsCall& call_;
  std::optional<core::GroupId> group_;
  std::uint64_t since_;
  bool is_behind_ = false;
  bool is_busy_ = false;
  bool has_answered_ = false;
};

}  // namespace

void serve(const Daemon& daemon, ReadEventsCall& call) {
  if (const v1::ReadEventsRequest& request = call.request;
      request.notable_ends() > kPageSize ||
      (request.notable_ends() > 0 &&
       (request.group().empty() || request.follow() || request.since() > 0))) {
    throw core::Refusal{
        core::Refusal::Code::invalid,
        "notable_ends is at most 200, needs a group, and excludes since and follow"};
  }
  if (call.request.group().empty()) {
    return std::make_shared<EventFollower>(daemon, call, std::nullopt)->start();
  }
  daemon.supervisor.with_run(call, core::Target::parse_group(call.request.group()),
                             [&](const core::GroupRun& run) {
                               std::make_shared<EventFollower>(daemon, call, run.id)->start();
                             });
}

}  // namespace tether::server
