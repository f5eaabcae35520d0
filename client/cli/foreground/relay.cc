#include "client/cli/foreground/relay.h"

#include <fmt/format.h>

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/line_shaper.h"
#include "client/cli/shape/alarm.h"
#include "common/fd.h"

namespace tether::cli {
namespace {

constexpr std::size_t kPieceSize = 64 << 10;

// The end of an attempt comes with either stream, and must be kept for the other.
LogBatch shown_part(const LogBatch& batch, const OutputChoice& choice) {
  LogBatch part{.task_count = batch.task_count, .may_grow = batch.may_grow};
  for (const LogChunk& chunk : batch.chunks) {
    if (choice.is_shown(chunk)) {
      part.chunks.push_back(chunk);
    } else if (chunk.last) {
      part.chunks.push_back(
          {.task_index = chunk.task_index, .attempt = chunk.attempt, .last = true});
    }
  }
  return part;
}

}  // namespace

std::optional<GroupStatus> OutputRelay::follow(const Group& group) {
  ShapeOptions shape = options_.form.shape();
  shape.prefix = options_.choice.prefix;
  shape.prompt = options_.prompt;
  is_terminal_ = shape.is_terminal;
  LineShaper shaper{std::move(shape),
                    [this](OutputStream stream, std::string_view data) { deliver(stream, data); },
                    [this](const LogChunk& chunk) {
                      lost_output_ = true;
                      tell(dropped_line(chunk));
                    }};
  if (options_.progress_line && ProgressLine::is_possible()) progress_.emplace();
  const LogOptions wanted{.follow = true,
                          .acknowledge = true,
                          .progress = options_.notices || progress_,
                          .grouping = options_.form.grouping};
  std::optional<GroupStatus> ended;
  try {
    Alarm bars{[&] { return shaper.bars_due(); }, [&] { shaper.pass_bars(); }};
    ended = group.read_logs(
        wanted, [&](const LogBatch& batch) { bars.guard([&] { show(batch, shaper); }); });
  } catch (...) {
    progress_.reset();
    throw;
  }
  progress_.reset();
  shaper.finish();
  return ended;
}

void OutputRelay::show(const LogBatch& batch, LineShaper& shaper) {
  if ((batch.task_count > 1 || batch.may_grow) && !std::exchange(has_several_, true)) {
    options_.on_several_tasks();
  }
  if (const auto& copy = options_.choice.copy) std::ranges::for_each(batch.chunks, copy);
  if (options_.choice.is_shown) {
    shaper.feed(shown_part(batch, options_.choice));
  } else {
    shaper.feed(batch);
  }
  if (options_.notices) untold_.insert(untold_.end(), batch.notices.begin(), batch.notices.end());
  if (!batch.chunks.empty()) is_in_piece_ = options_.form.is_grouped() && !batch.chunks.back().last;
  if (!is_in_piece_) {
    for (const std::string& notice : std::exchange(untold_, {})) {
      shaper.end_prompt();
      tell(notice);
    }
  }
  if (progress_) progress_->update(batch.counts);
}

void OutputRelay::deliver(OutputStream stream, std::string_view data) {
  if (!is_terminal_[slot(stream)]) return write(stream, data);
  if (progress_) progress_->hide();
  write(stream, data);
  at_line_start_ = data.ends_with('\n');
  if (progress_) progress_->allow(at_line_start_);
}

// What cannot be written is thrown away, so that the tasks are not kept from stopping.
void OutputRelay::write(OutputStream stream, std::string_view data) {
  bool& broken = broken_[slot(stream)];
  for (std::size_t done = 0; done < data.size(); done += kPieceSize) {
    // A stream that was closed on purpose, as by 2>&-, is one that nobody wants.
    if (!broken && !write_fully(descriptor_of(stream), data.substr(done, kPieceSize)) &&
        errno != EBADF) {
      const int error = errno;
      broken = lost_output_ = true;
      options_.on_write_error(error);
      if (error != EPIPE) {
        tell(fmt::format("cannot write to {}: {}", name_of(stream), common::error_text(error)));
      }
    }
    options_.on_progress();
  }
}

void OutputRelay::tell(const std::string& message) {
  if (progress_) progress_->hide();
  if (is_terminal_[slot(OutputStream::err)] && !std::exchange(at_line_start_, true)) {
    write_fully(STDERR_FILENO, "\r\n");
  }
  say(message);
  if (progress_) progress_->allow(true);
}

void relay_input(const Group& group, const std::function<void()>& on_read) {
  std::string buffer(kPieceSize, '\0');
  std::uint64_t offset = 0;
  for (;;) {
    // Reading a terminal from the background stops the process, so we read only when there is
    // input.
    pollfd readable{.fd = STDIN_FILENO, .events = POLLIN};
    ::poll(&readable, 1, -1);
    const ssize_t got = ::read(STDIN_FILENO, buffer.data(), buffer.size());
    if (got < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (got < 0 && errno != EIO) say("cannot read stdin: " + common::error_text(errno));
    if (got <= 0) return group.close_input(offset);
    on_read();
    if (!group.write_input(offset, {buffer.data(), static_cast<std::size_t>(got)})) return;
    offset += static_cast<std::uint64_t>(got);
  }
}

}  // namespace tether::cli
