#include "client/cli/output/json.h"

#include <nlohmann/json.hpp>

#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/files/options.h"
#include "common/signals.h"
#include "common/text.h"

namespace tether::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string line_of(const Json& json) { return text_of(json) + '\n'; }

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json or_null(const std::optional<Time>& time) { return time ? Json(utc_time(*time)) : Json(); }

Json signal_or_null(std::optional<int> signal) {
  return signal ? Json(common::signal_name(*signal)) : Json();
}

Json or_null(const std::optional<Cause>& cause) {
  if (!cause) return nullptr;
  return {{"kind", to_string(cause->kind)},
          {"task", or_null(cause->task)},
          {"exit_code", or_null(cause->exit_code)},
          {"signal", signal_or_null(cause->signal)},
          {"message", cause->message},
          {"evidence", cause->evidence},
          {"host", or_null(cause->host)},
          {"rank", or_null(cause->rank)},
          {"host_fault", cause->host_fault}};
}

Json or_null(const std::optional<Stuck>& stuck) {
  if (!stuck) return nullptr;
  return {{"task", or_null(stuck->task)},
          {"rank", or_null(stuck->rank)},
          {"since", utc_time(stuck->since)},
          {"summary", stuck->summary},
          {"evidence", stuck->evidence}};
}

Json attempts_array(const std::vector<Attempt>& attempts) {
  Json array = Json::array();
  for (const Attempt& attempt : attempts) {
    array.push_back({{"attempt", attempt.attempt},
                     {"cause", or_null(attempt.cause)},
                     {"ended_at", utc_time(attempt.ended_at)}});
  }
  return array;
}

Json seconds_or_null(std::optional<Duration> duration) {
  return duration ? Json(std::chrono::duration<double>{*duration}.count()) : Json();
}

Json task_object(const TaskStatus& task) {
  return {{"name", task.name},
          {"state", to_string(task.state)},
          {"attempt", task.attempt},
          {"pid", or_null(task.pid)},
          {"ready", task.ready},
          {"exit_code", or_null(task.exit_code)},
          {"signal", signal_or_null(task.signal)},
          {"victim", task.victim},
          {"status", or_null(task.status)},
          {"gpus", task.gpus},
          {"cpu_seconds", or_null(task.cpu_seconds)},
          {"peak_rss_bytes", or_null(task.peak_rss_bytes)},
          {"started_at", or_null(task.started_at)},
          {"ended_at", or_null(task.ended_at)},
          {"stragglers", task.stragglers},
          {"dropped_bytes", task.dropped_bytes},
          {"failure", or_null(task.failure)},
          {"same_failures", task.same_failures},
          {"kind", to_string(task.kind)},
          {"silent_seconds", seconds_or_null(task.silent_for)},
          {"item", task.item ? Json(common::to_utf8(*task.item)) : Json()},
          {"waiting_for", or_null(task.waiting_for)},
          {"last_error", or_null(task.last_error)},
          {"rss_bytes", or_null(task.rss_bytes)},
          {"last_line", or_null(task.last_line)},
          {"host", or_null(task.host)},
          {"earlier_attempts", attempts_array(task.earlier_attempts)}};
}

Json resource_object(const ResourceStatus& resource) {
  return {{"id", resource.id},
          {"name", resource.name},
          {"kind", to_string(resource.kind)},
          {"state", to_string(resource.state)},
          {"error", or_null(resource.error)},
          {"detail", or_null(resource.detail)}};
}

Json resource_object(const GroupResource& owned) {
  Json object = resource_object(owned.resource);
  object["group"] = owned.group;
  return object;
}

Json counts_object(const TaskCounts& counts) {
  return {{"total", counts.total},     {"pending", counts.pending},
          {"running", counts.running}, {"succeeded", counts.succeeded},
          {"failed", counts.failed},   {"interrupted", counts.interrupted},
          {"skipped", counts.skipped}};
}

Json summary_object(const GroupStatus& group) {
  Json command = Json::array();
  for (const std::string& word : group.command) command.push_back(common::to_utf8(word));
  return {{"id", group.id},
          {"name", or_null(group.name)},
          {"state", to_string(group.state)},
          {"attempt", group.attempt},
          {"exit_code", or_null(group.exit_code)},
          {"created_at", or_null(group.created_at)},
          {"started_at", or_null(group.started_at)},
          {"ended_at", or_null(group.ended_at)},
          {"cause", or_null(group.cause)},
          {"first_failure", or_null(group.first_failure)},
          {"stuck", or_null(group.stuck)},
          {"notes", group.notes},
          {"command", std::move(command)},
          {"parent", or_null(group.parent)},
          {"counts", counts_object(group.counts)},
          {"more_items", group.counts.more_items},
          {"stragglers", group.stragglers},
          {"dropped_bytes", group.dropped_bytes},
          {"resource_peak", group.resource_peak},
          {"queue", or_null(group.queue)},
          {"priority", group.priority},
          {"user", or_null(group.user)},
          {"restricted", group.restricted},
          {"waiting_for", or_null(group.waiting_for)},
          {"start_at", or_null(group.start_at)},
          {"gpus", group.gpus},
          {"ports", group.ports},
          {"file", or_null(group.file)},
          {"earlier_attempts", attempts_array(group.earlier_attempts)}};
}

Json queue_object(const QueueStatus& queue) {
  return {{"name", queue.name},
          {"slots", queue.slots},
          {"paused", queue.paused},
          {"running", queue.running},
          {"queued", queue.queued}};
}

Json spec_object(const TaskSpec& task, const GroupSpec& group) {
  return {{"name", task.name},
          {"kind", to_string(task.kind)},
          {"command", task.command},
          {"after", task.after},
          {"env", task.env},
          {"cwd", task.cwd.empty() && group.surroundings ? group.surroundings->cwd : task.cwd},
          {"replicas", task.replicas != 0 ? Json(task.replicas) : Json()},
          {"items", task.items.empty() ? Json() : Json(task.items.size())},
          {"restart", files::name_of(task.restart)}};
}

// The keys of a group that follow `tasks`.
Json closing_object(const GroupStatus& group) {
  Json object;
  Json& resources = object["resources"] = Json::array();
  for (const ResourceStatus& resource : group.resources) {
    resources.push_back(resource_object(resource));
  }
  Json& members = object["members"] = Json::array();
  for (const MemberStatus& member : group.members) {
    members.push_back({{"id", member.id},
                       {"name", member.name},
                       {"pid", member.pid},
                       {"task", or_null(member.task)}});
  }
  Json& paths = object["files"] = Json::array();
  for (const SourceFile& file : group.files) {
    if (!file.env_file) paths.push_back(file.path);
  }
  Json& nodes = object["nodes"] = Json::array();
  for (const NodeStatus& node : group.nodes) {
    nodes.push_back({{"host", node.host},
                     {"first_rank", node.first_rank},
                     {"ranks", node.ranks},
                     {"state", node.state ? Json(to_string(*node.state)) : Json()},
                     {"error", or_null(node.error)}});
  }
  return object;
}

Json frames_array(const std::vector<Frame>& frames) {
  Json array = Json::array();
  for (const Frame& frame : frames) {
    array.push_back({{"function", frame.function},
                     {"file", or_null(frame.file)},
                     {"line", frame.line != 0 ? Json(frame.line) : Json()}});
  }
  return array;
}

Json rank_profile_object(const RankProfile& rank) {
  Json places = Json::array();
  for (const ProfilePlace& place : rank.places)
    places.push_back(
        {{"summary", place.summary}, {"share", place.share}, {"waiting", place.waiting}});
  Json stacks = Json::array();
  for (const ProfileStack& stack : rank.stacks)
    stacks.push_back(
        {{"frames", stack.frames}, {"share", stack.share}, {"waiting", stack.waiting}});
  return {{"task", rank.task},       {"rank", or_null(rank.rank)},  {"pid", rank.pid},
          {"samples", rank.samples}, {"working", rank.working},     {"waiting", rank.waiting},
          {"starved", rank.starved}, {"places", std::move(places)}, {"stacks", std::move(stacks)}};
}

Json process_object(const ProcessStack& process) {
  Json threads = Json::array();
  for (const ThreadStack& thread : process.threads) {
    threads.push_back({{"ids", thread.ids},
                       {"name", thread.name},
                       {"state", thread.state},
                       {"wait_channel", or_null(thread.wait_channel)},
                       {"native_frames", frames_array(thread.native_frames)},
                       {"python_frames", frames_array(thread.python_frames)}});
  }
  return {{"pid", process.pid},
          {"command", process.command},
          {"note", or_null(process.note)},
          {"threads", std::move(threads)}};
}

Json stacks_object(const Stacks& stacks) {
  Json groups = Json::array();
  for (const StackGroup& group : stacks.groups) {
    Json processes = Json::array();
    for (const ProcessStack& process : group.processes)
      processes.push_back(process_object(process));
    groups.push_back({{"tasks", group.tasks},
                      {"summary", group.summary},
                      {"odd", group.odd},
                      {"processes", std::move(processes)}});
  }
  return {{"time", utc_time(stacks.time)},
          {"reason", or_null(stacks.reason)},
          {"groups", std::move(groups)},
          {"notes", stacks.notes}};
}

Json stacks_array(const std::vector<Stacks>& stored) {
  Json array = Json::array();
  for (const Stacks& stacks : stored) array.push_back(stacks_object(stacks));
  return array;
}

}  // namespace

std::string GroupJson::add(const GroupStatus& page) {
  std::string text;
  if (closing_.empty()) {
    text = text_of(summary_object(page));
    text.replace(text.size() - 1, 1, ",\"tasks\":[");
    closing_ = text_of(closing_object(page));
    closing_ = "]," + closing_.substr(1, closing_.size() - 2);
  }
  for (const TaskStatus& task : page.tasks) {
    if (std::exchange(has_task_, true)) text += ',';
    text += text_of(task_object(task));
  }
  return text;
}

std::string GroupJson::finish() const { return closing_ + "}\n"; }

std::string GroupJson::finish(const std::vector<Stacks>& stored) const {
  return closing_ + ",\"stacks\":" + text_of(stacks_array(stored)) + "}\n";
}

std::string group_json(const GroupStatus& group) {
  GroupJson json;
  std::string text = json.add(group);
  return text += json.finish();
}

std::string why_json(const LogReport& report) {
  Json tasks = Json::array();
  for (const TaskStatus& task : report.status.tasks) {
    tasks.push_back({{"name", task.name},
                     {"rank", task.index},
                     {"victim", task.victim},
                     {"last_error", or_null(task.last_error)}});
  }
  return line_of({{"cause", or_null(report.status.cause)},
                  {"first_failure", or_null(report.status.first_failure)},
                  {"tasks", std::move(tasks)},
                  {"last_lines", report.last_lines},
                  {"unknown", report.unknowns},
                  {"files", report.files},
                  {"lines", report.line_count}});
}

std::string stacks_json(const Stacks& stacks) { return line_of(stacks_object(stacks)); }

std::string stacks_json(const std::vector<Stacks>& stored) { return line_of(stacks_array(stored)); }

std::string profile_json(const Profile& profile) {
  Json ranks = Json::array();
  for (const RankProfile& rank : profile.ranks) ranks.push_back(rank_profile_object(rank));
  Json straggler;
  if (const std::optional<Straggler>& slow = profile.straggler) {
    straggler = {{"task", slow->task},
                 {"rank", or_null(slow->rank)},
                 {"share", slow->share},
                 {"summary", slow->summary}};
  }
  return line_of({{"time", utc_time(profile.time)},
                  {"seconds", std::chrono::duration<double>{profile.duration}.count()},
                  {"straggler", std::move(straggler)},
                  {"ranks", std::move(ranks)},
                  {"frames", frames_array(profile.frames)},
                  {"notes", profile.notes}});
}

std::string whole_groups_json(const std::vector<GroupStatus>& groups) {
  std::string text = "[";
  for (const GroupStatus& group : groups) {
    text += (text.size() > 1 ? "," : "") + group_json(group);
    text.pop_back();
  }
  return text + "]\n";
}

std::string groups_json(const std::vector<GroupStatus>& groups) {
  Json array = Json::array();
  for (const GroupStatus& group : groups) array.push_back(summary_object(group));
  return line_of(array);
}

std::string event_json(const Event& event) {
  return line_of({{"seq", event.seq},
                  {"time", utc_time(event.time)},
                  {"group", event.group},
                  {"task", or_null(event.task)},
                  {"type", event.type},
                  {"state", or_null(event.state)},
                  {"message", or_null(event.message)}});
}

std::string line_json(const Line& line) {
  return line_of({{"time", utc_time(line.time)},
                  {"task", line.task},
                  {"attempt", line.attempt},
                  {"stream", name_of(line.stream)},
                  {"text", common::to_utf8(line.text)}});
}

std::string resource_json(const GroupResource& resource) {
  return line_of(resource_object(resource));
}

std::string resources_json(const std::vector<GroupResource>& resources) {
  Json array = Json::array();
  for (const GroupResource& resource : resources) array.push_back(resource_object(resource));
  return line_of(array);
}

std::string locks_json(const std::vector<LockStatus>& locks) {
  Json array = Json::array();
  for (const LockStatus& lock : locks) {
    array.push_back({{"name", lock.name},
                     {"mode", to_string(lock.mode)},
                     {"state", lock.fence ? "held" : "waiting"},
                     {"fence", or_null(lock.fence)},
                     {"since", utc_time(lock.since)},
                     {"member", lock.member.id},
                     {"holder", lock.member.name},
                     {"pid", lock.member.pid},
                     {"group", or_null(lock.group)},
                     {"task", or_null(lock.member.task)}});
  }
  return line_of(array);
}

std::string grant_json(std::string_view name, LockMode mode, std::uint64_t fence) {
  return line_of({{"name", name}, {"mode", to_string(mode)}, {"fence", fence}});
}

std::string daemon_json(const DaemonStatus& daemon) {
  return line_of({{"running", true},
                  {"pid", daemon.pid},
                  {"address", common::to_utf8(daemon.address)},
                  {"home", common::to_utf8(daemon.home)},
                  {"version", daemon.version},
                  {"started_at", utc_time(daemon.started_at)},
                  {"live_groups", daemon.live_groups},
                  {"on_demand", daemon.on_demand},
                  {"store_error", or_null(daemon.store_error)},
                  {"gpus", daemon.gpus},
                  {"limits", daemon.no_limits.empty()},
                  {"no_limits", or_null(daemon.no_limits)},
                  {"multi_user", daemon.multi_user},
                  {"remote_address", or_null(daemon.remote_address)},
                  {"metrics_address", or_null(daemon.metrics_address)},
                  {"caller", daemon.caller},
                  {"caller_is_admin", daemon.caller_is_admin}});
}

std::string no_daemon_json(std::string_view address) {
  return line_of({{"running", false}, {"pid", nullptr}, {"address", common::to_utf8(address)}});
}

std::string findings_json(const std::vector<Finding>& findings) {
  Json array = Json::array();
  for (const Finding& finding : findings) {
    array.push_back({{"subject", finding.subject},
                     {"state", to_string(finding.state)},
                     {"detail", common::to_utf8(finding.detail)},
                     {"advice", or_null(finding.advice)}});
  }
  return line_of(array);
}

std::string queue_json(const QueueStatus& queue) { return line_of(queue_object(queue)); }

std::string queues_json(const std::vector<QueueStatus>& queues) {
  Json array = Json::array();
  for (const QueueStatus& queue : queues) array.push_back(queue_object(queue));
  return line_of(array);
}

std::string spec_json(const GroupSpec& group) {
  Json tasks = Json::array();
  for (const TaskSpec& task : group.tasks) tasks.push_back(spec_object(task, group));
  return line_of({{"name", or_null(group.name)}, {"tasks", std::move(tasks)}});
}

std::string plan_json(const Plan& plan) {
  Json changes = Json::array();
  for (const Change& change : plan.changes) {
    changes.push_back({{"task", or_null(change.task)},
                       {"action", to_string(change.action)},
                       {"reason", change.reason}});
  }
  return line_of({{"id", plan.id != 0 ? Json(plan.id) : Json()},
                  {"submitted", plan.submitted},
                  {"changes", std::move(changes)}});
}

std::string id_json(GroupId id) { return line_of({{"id", id}}); }

std::string added_json(GroupId id, std::string_view task) {
  return line_of({{"id", id}, {"task", task}});
}

std::string stopped_json(bool stopped) { return line_of({{"stopped", stopped}}); }

}  // namespace tether::cli
