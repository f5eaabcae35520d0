// RPCs that describe groups.

#include <algorithm>

#include "server/convert/paging.h"
#include "server/convert/to_proto.h"
#include "server/rpc/ending.h"
#include "server/rpc/handlers.h"
#include "server/rpc/live_figures.h"

namespace tether::server {
namespace {

using core::Target;

constexpr std::uint32_t kLargestGroupPage = 500;

using Runs = std::map<core::GroupId, core::GroupRun, std::greater<>>;

// Enough to tell who holds a queue's slots and the GPUs, and since when.
core::GroupRun seen_by_others(const core::GroupRun& run) {
  return {.id = run.id,
          .account = run.account,
          .user = run.user,
          .state = run.state,
          .attempt = {.number = run.attempt.number},
          .created_at = run.created_at,
          .started_at = run.started_at,
          .ended_at = run.ended_at,
          .counts = run.counts,
          .placement = run.placement};
}

void answer_list(const Daemon& daemon, ListGroupsCall& call, const Runs& runs, std::size_t size) {
  for (const auto& [id, run] : runs) {
    if (static_cast<std::size_t>(call.response.groups_size()) == size) {
      call.response.set_next_page_token(std::to_string(number(id) + 1));
      break;
    }
    v1::Group& message = *call.response.add_groups();
    to_proto(call.caller.may_use(run.account) ? run : seen_by_others(run), message);
    message.set_restricted(!call.caller.may_use(run.account));
  }
  daemon.finish_when_stored(call);
}

}  // namespace

void serve(const Daemon& daemon, GetGroupCall& call) {
  const TaskPage page{.first = parse_token<core::TaskIndex>(call.request.page_token(), 0),
                      .size = page_size(call.request.page_size(), kLargestTaskPage),
                      .troubled_only = call.request.troubled_only(),
                      .with_retried = call.request.with_retried()};
  const Target target = Target::parse_group(call.request.group());
  const runtime::TaskChoice choice{page.first, page.size, page.troubled_only};
  daemon.supervisor.with_tasks(call, target, choice, [&, page](const core::Group& group, auto end) {
    call.response.set_next_page_token(to_proto(group, *call.response.mutable_group(), page, end));
    if (call.request.live()) return finish_with_live_figures(daemon, call, group);
    daemon.finish_when_stored(call);
  });
}

void serve(const Daemon& daemon, ListGroupsCall& call) {
  const core::GroupId before{parse_token<std::uint64_t>(call.request.page_token(), UINT64_MAX)};
  const std::size_t size = page_size(call.request.page_size(), kLargestGroupPage);
  const bool wants_live = call.request.filter() != v1::ListGroupsRequest::FILTER_ENDED;
  const bool wants_ended = call.request.filter() != v1::ListGroupsRequest::FILTER_LIVE;

  // The core first: a group leaves it only when the store has its end, so none is missed.
  Runs runs;
  const auto& groups = daemon.supervisor.core().groups();
  for (auto group = std::make_reverse_iterator(groups.lower_bound(before));
       group != groups.rend() && runs.size() <= size; ++group) {
    const core::GroupRun& run = group->second.run;
    if (has_ended(run.state) ? wants_ended : wants_live) runs.emplace(run.id, run);
  }
  if (!wants_ended) return answer_list(daemon, call, runs, size);
  daemon.supervisor.history().read(
      call, [before, size](store::Reader& reader) { return reader.ended_groups(before, size + 1); },
      [&, size, runs = std::move(runs)](std::vector<core::GroupRun> ended) mutable {
        for (core::GroupRun& run : ended)
          runs.insert_or_assign(core::GroupId{run.id}, std::move(run));
        answer_list(daemon, call, runs, size);
      });
}

void serve(const Daemon& daemon, WaitCall& call) {
  const Target target = Target::parse(call.request.target());
  daemon.supervisor.with_group(call, target, [&, target](const core::Group& found) {
    auto check = [&, ending = Ending{found, target.task}](
                     const core::Group& group, std::optional<core::TaskIndex> = {}) mutable {
      if (call.response.has_group() || !ending.is_reached(group)) return;
      call.response.set_next_page_token(to_proto(group, *call.response.mutable_group()));
      daemon.finish_when_stored(call);
    };
    check(found);
    if (!call.is_over()) daemon.supervisor.watch(call, found.id(), check);
  });
}

}  // namespace tether::server
