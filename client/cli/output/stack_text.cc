#include "client/cli/output/stack_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "client/cli/output/describe.h"
#include "common/text.h"

namespace tether::cli {
namespace {

constexpr std::size_t kBriefGroups = 4;
constexpr std::size_t kBriefFrames = 6;
constexpr std::size_t kNativeAbovePython = 8;

std::string line(std::size_t indent, const std::string& text) {
  return std::string(indent, ' ') + common::printable(text) + "\n";
}

// Of an installed package or a library, only the part of the path that names it.
std::string short_path(const Frame& frame) {
  const std::size_t package = frame.file.rfind("-packages/");
  const bool is_package = frame.line != 0 && package != std::string::npos;
  return frame.file.substr((is_package ? frame.file.find('/', package) : frame.file.rfind('/')) +
                           1);
}

std::string frame_lines(std::size_t indent, std::span<const Frame> frames, std::size_t most) {
  std::string text;
  for (const Frame& frame : frames.first(std::min(most, frames.size())))
    text += line(indent, frame_text(frame));
  return frames.size() > most ? text + line(indent, fmt::format("… {} more", frames.size() - most))
                              : text;
}

std::string heading(const StackGroup& group, std::size_t most_names) {
  return fmt::format("{}: {}{}", name_list(group.tasks, most_names), group.summary,
                     group.odd ? "  <- differs from the rest" : "");
}

std::string thread_lines(const ThreadStack& thread, bool all_frames) {
  std::vector<std::string> ids;
  ids.reserve(thread.ids.size());
  for (const int id : thread.ids) ids.push_back(std::to_string(id));
  std::string title = ids.size() > 1 ? "threads " : ids.empty() ? "thread" : "thread ";
  title += fmt::format("{} {}, state {}", name_list(ids, 4), common::in_quotes(thread.name),
                       thread.state);
  if (!thread.wait_channel.empty()) title += " in " + thread.wait_channel;
  if (thread.python_frames.empty())
    return line(4, title) + frame_lines(6, thread.native_frames, SIZE_MAX);
  std::string text =
      line(4, title) + line(6, "Python") + frame_lines(8, thread.python_frames, SIZE_MAX);
  if (thread.native_frames.empty()) return text;
  return text + line(6, "native") +
         frame_lines(8, thread.native_frames, all_frames ? SIZE_MAX : kNativeAbovePython);
}

// The main thread that the group's summary is most likely about.
const ThreadStack* summarised_thread(const StackGroup& group) {
  const ThreadStack* found = nullptr;
  for (const ProcessStack& process : group.processes) {
    if (process.threads.empty()) continue;
    found = process.threads.data();
    if (!found->python_frames.empty() && found->wait_channel != "do_wait") break;
  }
  return found;
}

}  // namespace

std::string frame_text(const Frame& frame) {
  const std::string place =
      frame.line != 0 ? fmt::format("{}:{}", short_path(frame), frame.line) : short_path(frame);
  return place.empty() ? frame.function : fmt::format("{} ({})", frame.function, place);
}

std::string stacks_in_full(const Stacks& stacks, bool all_frames) {
  std::string text;
  // The overview first: the rest may be pages long.
  if (stacks.groups.size() > 1) {
    for (const StackGroup& group : stacks.groups) text += line(0, heading(group, 8));
  }
  for (const StackGroup& group : stacks.groups) {
    text += (text.empty() ? "" : "\n") + line(0, heading(group, SIZE_MAX));
    for (const ProcessStack& process : group.processes) {
      const std::string owner = group.tasks.size() > 1 ? " of " + group.tasks[0] : "";
      text += line(2, fmt::format("process {}{}: {}", process.pid, owner, process.command));
      if (!process.note.empty()) text += line(4, process.note);
      for (const ThreadStack& thread : process.threads) text += thread_lines(thread, all_frames);
    }
  }
  if (stacks.groups.empty()) text += "No process was running.\n";
  if (!stacks.notes.empty()) text += "\n";
  for (const std::string& note : stacks.notes) text += line(0, note);
  return text;
}

std::string stacks_in_brief(const Stacks& stacks) {
  std::string text;
  for (std::size_t i = 0; i < std::min(stacks.groups.size(), kBriefGroups); ++i) {
    text += line(2, heading(stacks.groups[i], 6));
    const ThreadStack* thread = i == 0 ? summarised_thread(stacks.groups[i]) : nullptr;
    if (thread == nullptr) continue;
    text += frame_lines(
        4, thread->python_frames.empty() ? thread->native_frames : thread->python_frames,
        kBriefFrames);
  }
  if (stacks.groups.size() > kBriefGroups) {
    text +=
        line(2, "… " + counted(stacks.groups.size() - kBriefGroups, "more stack", "more stacks"));
  }
  for (const std::string& note : stacks.notes) text += line(2, note);
  return text;
}

}  // namespace tether::cli
