// The stacks and the profile of a group on all its nodes. The ranks are compared anew, by the rules
// that hold on one node.

#include <algorithm>
#include <map>

#include "common/ranks.h"
#include "daemon/core/rules/stack_comparison.h"
#include "daemon/helpers/profile/lead.h"
#include "server/nodes/asking.h"
#include "server/nodes/views.h"

namespace tether::server {
namespace {

// One node's stacks or profile.
template <typename Message>
struct NodePart {
  const NodeReply* reply = nullptr;
  Message message;
};

template <typename Message>
using NodeParts = std::vector<NodePart<Message>>;

// A note that all the nodes have is given once, and any other with its node.
template <typename Message>
void add_notes(const NodeParts<Message>& parts, const std::vector<NodeReply>& replies,
               Message& whole) {
  std::map<std::string, std::size_t> counts;
  for (const auto& part : parts) {
    for (const std::string& note : part.message.notes()) ++counts[note];
  }
  for (const auto& part : parts) {
    for (const std::string& note : part.message.notes()) {
      if (counts[note] < parts.size()) {
        whole.add_notes(part.reply->say(note));
      } else if (&part == parts.data()) {
        whole.add_notes(note);
      }
    }
  }
  for (std::string& error : errors_in(replies)) whole.add_notes(std::move(error));
}

using StackSources = std::map<std::string, const v1::StackGroup*>;

// A node sends the processes of only the first task of each of its groups.
void fill_stack_group(std::vector<std::string> tasks, const StackSources& sources,
                      v1::StackGroup& group) {
  const auto shown = std::ranges::find_if(
      tasks, [&](const std::string& task) { return sources.at(task)->tasks(0) == task; });
  const bool is_exact = shown != tasks.end();
  if (is_exact) std::rotate(tasks.begin(), shown, shown + 1);
  const v1::StackGroup& source = *sources.at(tasks[0]);
  group.set_summary(source.summary());
  *group.mutable_processes() = source.processes();
  if (!is_exact && group.processes_size() > 0)
    group.mutable_processes(0)->set_note("These are the processes of " + source.tasks(0) + ".");
  for (std::string& task : tasks) group.add_tasks(std::move(task));
}

v1::Stacks whole_stacks(const NodeParts<v1::Stacks>& parts, const std::vector<NodeReply>& replies) {
  StackSources sources;
  std::vector<core::StackSummary> summaries;
  for (const auto& part : parts) {
    std::map<std::string, core::Place> places;
    for (const std::string& line : part.message.places()) {
      if (auto summary = core::summary_in(line)) places[summary->task] = std::move(summary->place);
    }
    for (const v1::StackGroup& group : part.message.groups()) {
      for (const std::string& task : group.tasks()) {
        sources[task] = &group;
        const auto place = places.try_emplace(task, core::Place{.key = group.summary()}).first;
        summaries.push_back({task, place->second});
      }
    }
  }
  std::ranges::stable_sort(summaries, {}, [](const core::StackSummary& summary) {
    return std::pair<std::size_t, std::string_view>{summary.task.size(), summary.task};
  });
  v1::Stacks whole;
  *whole.mutable_time() = parts[0].message.time();
  whole.set_reason(parts[0].message.reason());
  const core::Comparison comparison = core::compare(summaries);
  for (const core::StackGroup& alike : comparison.groups) {
    std::vector<std::string> tasks;
    tasks.reserve(alike.members.size());
    for (const std::size_t member : alike.members) tasks.push_back(summaries[member].task);
    v1::StackGroup& group = *whole.add_groups();
    fill_stack_group(std::move(tasks), sources, group);
    group.set_odd(alike.odd);
  }
  add_notes(parts, replies, whole);
  return whole;
}

// The nodes' takings belong together if they have one reason, and as many like them have followed.
void merge_stored_stacks(std::vector<NodeReply> replies, v1::GetStacksResponse& response) {
  std::map<std::pair<std::string, int>, NodeParts<v1::Stacks>> takings;
  for (NodeReply& reply : replies) {
    auto part = reply.read<v1::GetStacksResponse>();
    std::map<std::string, int> later;
    for (int i = part ? part->stacks_size() - 1 : -1; i >= 0; --i) {
      const std::string reason = part->stacks(i).reason();
      takings[{reason, later[reason]++}].push_back({&reply, std::move(*part->mutable_stacks(i))});
    }
  }
  for (const auto& [name, parts] : takings) *response.add_stacks() = whole_stacks(parts, replies);
  std::stable_sort(response.mutable_stacks()->begin(), response.mutable_stacks()->end(),
                   [](const v1::Stacks& a, const v1::Stacks& b) {
                     return std::pair{a.time().seconds(), a.time().nanos()} <
                            std::pair{b.time().seconds(), b.time().nanos()};
                   });
}

template <typename Message>
std::string name_of_rank(const Message& rank) {
  return common::rank_label(rank.task(),
                            rank.has_rank() ? std::optional{rank.rank()} : std::nullopt);
}

// The line in which `slow` works the most over `usual`.
std::string extra_place(const v1::RankProfile& slow, const v1::RankProfile& usual) {
  std::map<std::string, double> extra;
  for (const v1::ProfilePlace& place : slow.places()) {
    if (!place.waiting()) extra[place.summary()] += place.share();
  }
  for (const v1::ProfilePlace& place : usual.places()) {
    if (!place.waiting() && extra.contains(place.summary()))
      extra[place.summary()] -= place.share();
  }
  const auto most = std::ranges::max_element(extra, {}, [](const auto& one) { return one.second; });
  return most != extra.end() ? most->first : "";
}

// `known_places` has the lines that nodes have named for their own stragglers, which know more.
void name_straggler(v1::Profile& whole, const std::map<std::string, std::string>& known_places) {
  std::vector<profile::Shares> all;
  for (int i = 0; i < whole.ranks_size(); ++i) {
    const v1::RankProfile& rank = whole.ranks(i);
    if (rank.waiting_by_stretch_size() != profile::kStretches ||
        rank.own_work_by_stretch_size() != profile::kStretches)
      continue;
    profile::Shares& shares = all.emplace_back(
        profile::Shares{static_cast<std::size_t>(i), name_of_rank(rank), rank.starved()});
    std::ranges::copy(rank.waiting_by_stretch(), shares.waiting.begin());
    std::ranges::copy(rank.own_work_by_stretch(), shares.own_work.begin());
  }
  const auto place_of = [&](const profile::Lead& lead) {
    const v1::RankProfile& slow = whole.ranks(static_cast<int>(lead.slow));
    const auto known = known_places.find(name_of_rank(slow));
    return known != known_places.end()
               ? known->second
               : extra_place(slow, whole.ranks(static_cast<int>(lead.usual)));
  };
  std::vector<std::string> notes;
  const std::vector<profile::Lead> leads = profile::find_leads(std::move(all), notes);
  for (const profile::Lead& lead : leads) {
    const v1::RankProfile& slow = whole.ranks(static_cast<int>(lead.slow));
    if (whole.has_straggler()) {
      notes.push_back(profile::also_slow_note(name_of_rank(slow), lead, place_of(lead)));
      continue;
    }
    v1::Straggler& straggler = *whole.mutable_straggler();
    straggler.set_task(slow.task());
    if (slow.has_rank()) straggler.set_rank(slow.rank());
    straggler.set_share(lead.share);
    straggler.set_summary(place_of(lead));
  }
  for (std::string& note : notes) whole.add_notes(std::move(note));
  whole.set_comparison_notes(whole.notes_size());
}

v1::Profile whole_profile(NodeParts<v1::Profile> parts, const std::vector<NodeReply>& replies) {
  v1::Profile whole;
  std::map<std::string, std::string> known_places;
  *whole.mutable_time() = parts[0].message.time();
  for (NodePart<v1::Profile>& part : parts) {
    v1::Profile& own = part.message;
    if (own.duration().seconds() >= whole.duration().seconds())
      *whole.mutable_duration() = own.duration();
    if (own.has_straggler())
      known_places[name_of_rank(own.straggler())] = own.straggler().summary();
    own.mutable_notes()->DeleteSubrange(
        0, static_cast<int>(std::min<std::uint32_t>(own.comparison_notes(), own.notes_size())));
    for (v1::RankProfile& rank : *own.mutable_ranks()) {
      for (v1::ProfileStack& stack : *rank.mutable_stacks()) {
        const auto is_unknown = [&](std::uint32_t frame) {
          return frame >= static_cast<std::uint32_t>(own.frames_size());
        };
        if (std::ranges::any_of(stack.frames(), is_unknown)) stack.clear_frames();
        for (std::uint32_t& frame : *stack.mutable_frames()) frame += whole.frames_size();
      }
      *whole.add_ranks() = std::move(rank);
    }
    whole.mutable_frames()->MergeFrom(own.frames());
  }
  if (whole.ranks_size() > 1) name_straggler(whole, known_places);
  add_notes(parts, replies, whole);
  return whole;
}

// `field` gives the part in a response. Throws core::Refusal if no node has sent one.
template <typename Response, typename Message>
NodeParts<Message> parts_in(std::vector<NodeReply>& replies, Message* (Response::*field)()) {
  NodeParts<Message> parts;
  for (NodeReply& reply : replies) {
    if (auto response = reply.read<Response>())
      parts.push_back({&reply, std::move(*((*response).*field)())});
  }
  require_an_answer(replies);
  return parts;
}

}  // namespace

void serve_all_nodes(const Daemon& daemon, TakeStacksCall& call, const core::Group& group,
                     const std::string& task) {
  call.response.set_id(number(group.id()));
  ask_nodes(daemon, call, group,
            {nodes::Question::TAKE_STACKS, call.request.SerializeAsString(), task},
            [&call](std::vector<NodeReply> replies) {
              const auto parts = parts_in(replies, &v1::TakeStacksResponse::mutable_stacks);
              *call.response.mutable_stacks() = whole_stacks(parts, replies);
              call.finish();
            });
}

void serve_all_nodes(const Daemon& daemon, GetStacksCall& call, const core::Group& group) {
  call.response.set_id(number(group.id()));
  ask_nodes(daemon, call, group, {nodes::Question::GET_STACKS, call.request.SerializeAsString()},
            [&call](std::vector<NodeReply> replies) {
              merge_stored_stacks(std::move(replies), call.response);
              call.finish();
            });
}

void serve_all_nodes(const Daemon& daemon, TakeProfileCall& call, const core::Group& group,
                     const std::string& task, core::Duration duration) {
  call.response.set_id(number(group.id()));
  ask_nodes(daemon, call, group,
            {nodes::Question::TAKE_PROFILE, call.request.SerializeAsString(), task, duration},
            [&call](std::vector<NodeReply> replies) {
              auto parts = parts_in(replies, &v1::TakeProfileResponse::mutable_profile);
              *call.response.mutable_profile() = whole_profile(std::move(parts), replies);
              call.finish();
            });
}

}  // namespace tether::server
