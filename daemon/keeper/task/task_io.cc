#include "daemon/keeper/task/task_io.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include "common/os/clock.h"
#include "common/os/unused_memory.h"
#include "common/text.h"
#include "daemon/keeper/task/owner.h"

namespace tether::keeper {
namespace {

// Twice what an unprivileged process can make a pipe hold.
constexpr std::size_t kLongestDrain = 2 << 20;
constexpr std::size_t kMostWriters = 64;
// Large reads and writes cost less for each byte. But a user's pipes share one allowance, so a pipe
// is enlarged only when its task has written much, and only for as long as it keeps it full.
constexpr int kUsualPipeSize = 64 << 10;
constexpr int kLargePipeSize = 1 << 20;
constexpr std::uint64_t kOutputBeforeLargePipe = 4 << 20;

// Its pages cost nothing until they are used.
alignas(4096) std::array<char, kLargestAppend> output_buffer;

void make_pipe(common::Fd& read_end, common::Fd& write_end) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_spawn("cannot make a pipe");
  read_end.reset(ends[0]);
  write_end.reset(ends[1]);
}

common::Fd open_plain_log(const Launch& launch) {
  const std::string& path = launch.plain_log();
  const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK |
                    (launch.append_plain_log() ? O_APPEND : O_TRUNC);
  common::Fd file;
  if (const AsOwner as_owner{launch};
      as_owner && common::make_folders(path.substr(0, path.rfind('/') + 1), 0700)) {
    file.reset(::open(path.c_str(), flags, 0600));
  }
  if (!file) fail_spawn("cannot write the log " + common::in_quotes(path));
  return file;
}

}  // namespace

TaskIo::TaskIo(const Launch& launch, LogWriter& log, Report& report)
    : launch_(launch), log_(log), report_(report), is_terminal_(launch.has_terminal()) {
  if (is_terminal_) {
    open_terminal(launch.terminal());
  } else {
    open_pipes(launch.stdin_mode());
  }
  for (const common::Fd* ours : {&in_, &out_, &err_}) {
    if (*ours) ::fcntl(ours->get(), F_SETFL, O_NONBLOCK);
  }
  // The task must own its pipes to open /dev/stdout. Its stdin may be /dev/null, which is skipped.
  for (const common::Fd* ours : {&in_, &child_out_, &child_err_}) {
    if (*ours && (ours != &in_ || !is_terminal_)) give_to_owner(launch, ours->get());
  }
  if (!launch.plain_log().empty()) plain_log_ = open_plain_log(launch);
  report_.set_input_closed(!in_);
}

void TaskIo::open_terminal(const Size& size) {
  out_.reset(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!out_ || ::unlockpt(out_.get()) != 0) fail_spawn("cannot open a terminal");
  child_out_.reset(::ioctl(out_.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  in_.reset(::fcntl(out_.get(), F_DUPFD_CLOEXEC, 0));
  if (!child_out_ || !in_) fail_spawn("cannot open a terminal");
  if (termios mode{}; ::tcgetattr(child_out_.get(), &mode) == 0) {
    mode.c_iflag |= IUTF8;
    ::tcsetattr(child_out_.get(), TCSANOW, &mode);
  }
  resize(size);
  report_.mutable_typed();
}

void TaskIo::open_pipes(Stdin mode) {
  if (mode == STDIN_PIPE) {
    make_pipe(child_in_, in_);
  } else {
    child_in_.reset(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    if (!child_in_) fail_spawn("cannot open /dev/null");
  }
  make_pipe(out_, child_out_);
  if (!launch_.join_streams()) make_pipe(err_, child_err_);
}

ChildStdio TaskIo::child_ends() const {
  if (is_terminal_) return {child_out_.get(), child_out_.get(), child_out_.get()};
  return {child_in_.get(), child_out_.get(), (child_err_ ? child_err_ : child_out_).get()};
}

// The other ends stay open, so that a terminal never hangs up on the task, and a pipe's end does
// not wake the keeper just before the exit does.
void TaskIo::close_child_input() { child_in_.reset(); }

int TaskIo::output_fd(Stream stream) const { return (stream == Stream::out ? out_ : err_).get(); }

int TaskIo::input_fd() const {
  return unwritten_.empty() && unwritten_keys_.empty() ? -1 : in_.get();
}

// What has piled up in an enlarged pipe is most likely older than the other stream's output. If it
// came after that, it would push a task's error out of the end of its log.
std::size_t TaskIo::read_output(Stream stream) {
  const Stream other = stream == Stream::out ? Stream::err : Stream::out;
  const bool is_behind =
      enlarged_.contains(other) && (stream == Stream::err || !enlarged_.contains(stream));
  const std::size_t earlier = is_behind ? read_up_to(other, kLargePipeSize) : 0;
  return earlier + read_once(stream);
}

std::size_t TaskIo::read_up_to(Stream stream, std::size_t most) {
  std::size_t moved = 0;
  while (const std::size_t size = moved < most ? read_once(stream) : 0) moved += size;
  return moved;
}

std::size_t TaskIo::read_once(Stream stream) {
  common::Fd& source = stream == Stream::out ? out_ : err_;
  if (!source) return 0;
  const ssize_t got = ::read(source.get(), output_buffer.data(), log_.largest_append());
  if (got <= 0) {
    if (got == 0 || errno != EAGAIN) source.reset();
    return 0;
  }
  if (got == kUsualPipeSize && report_.output_bytes() >= kOutputBeforeLargePipe &&
      ::fcntl(source.get(), F_GETPIPE_SZ) == kUsualPipeSize &&
      ::fcntl(source.get(), F_SETPIPE_SZ, kLargePipeSize) > 0) {
    enlarged_.insert(stream);
  }
  const std::string_view data{output_buffer.data(), static_cast<std::size_t>(got)};
  const std::uint64_t dropped = report_.dropped_bytes();
  if (!life_ && !launch_.life_pattern().empty()) life_.emplace(launch_.life_pattern());
  if (!life_ || life_->ends_match(stream, data)) report_.set_output_at(os::monotonic_now().count());
  log_.append(stream, os::wall_now(), data);
  if (plain_log_) {
    const AsOwner as_owner{launch_};  // Root would not be held to the owner's quota.
    if (!as_owner || !common::write_all(plain_log_.get(), data))
      report_.set_dropped_bytes(dropped + data.size());
  }
  return data.size();
}

void TaskIo::rest() {
  std::erase_if(enlarged_, [&](Stream stream) {
    return ::fcntl(output_fd(stream), F_SETPIPE_SZ, kUsualPipeSize) > 0;
  });
  os::release_pages(output_buffer);
}

void TaskIo::drain() {
  if (enlarged_ == std::set{Stream::err}) read_up_to(Stream::err, kLargePipeSize);
  for (const Stream stream : {Stream::out, Stream::err}) read_up_to(stream, kLongestDrain);
}

void TaskIo::add_input(const Command::Input& input) {
  if (report_.input_closed()) return;
  const std::uint64_t have = report_.input_offset() + unwritten_.size();
  if (input.offset() > have) report_.set_input_offset(input.offset() - unwritten_.size());
  const std::uint64_t repeated = have - std::min(have, input.offset());
  if (repeated < input.data().size()) unwritten_.append(input.data(), repeated);
  close_when_written_ = close_when_written_ || input.close();
  write_input();
}

void TaskIo::add_keys(const Command::Keys& keys) {
  if (!is_terminal_) return;
  Report::Typed& typed = *report_.mutable_typed();
  if (typed.writer() != keys.writer()) {
    earlier_writers_.push_back(typed);
    const auto known = std::ranges::find(earlier_writers_, keys.writer(), &Report::Typed::writer);
    typed.set_writer(keys.writer());
    typed.set_offset(known != earlier_writers_.end() ? known->offset() : 0);
    if (known != earlier_writers_.end()) earlier_writers_.erase(known);
    if (earlier_writers_.size() > kMostWriters) earlier_writers_.erase(earlier_writers_.begin());
  }
  typed.set_offset(std::max(typed.offset(), keys.offset()));
  const std::uint64_t repeated = typed.offset() - keys.offset();
  unwritten_keys_.assign(keys.data(), std::min<std::uint64_t>(repeated, keys.data().size()));
  write_keys();
}

void TaskIo::write_keys() {
  if (unwritten_keys_.empty()) return;
  const ssize_t written = ::write(in_.get(), unwritten_keys_.data(), unwritten_keys_.size());
  if (written < 0 && errno == EAGAIN) return;
  // After any other error the terminal will never take them.
  const std::size_t size = written < 0 ? unwritten_keys_.size() : static_cast<std::size_t>(written);
  unwritten_keys_.erase(0, size);
  report_.mutable_typed()->set_offset(report_.typed().offset() + size);
}

void TaskIo::write_input() {
  write_keys();
  if (!unwritten_.empty()) {
    const ssize_t written = ::write(in_.get(), unwritten_.data(), unwritten_.size());
    if (written < 0 && errno != EAGAIN) return end_input();
    if (written > 0) {
      const auto size = static_cast<std::size_t>(written);
      at_line_start_ = unwritten_[size - 1] == '\n';
      unwritten_.erase(0, size);
      report_.set_input_offset(report_.input_offset() + size);
    }
  }
  if (!unwritten_.empty() || !close_when_written_) return;
  if (is_terminal_) {
    // Inside a line, the first Ctrl-D only hands that line over.
    unwritten_.assign(at_line_start_ ? 1 : 2, '\x04');
    close_when_written_ = false;
    report_.set_input_closed(true);
  } else {
    end_input();
  }
}

void TaskIo::end_input() {
  in_.reset();
  unwritten_.clear();
  report_.set_input_closed(true);
}

void TaskIo::resize(const Size& size) const {
  const auto fit = [](std::uint32_t wanted, std::uint32_t otherwise) {
    return static_cast<unsigned short>(wanted == 0 ? otherwise : std::min(wanted, 0xffffU));
  };
  const winsize window{.ws_row = fit(size.rows(), 24), .ws_col = fit(size.columns(), 80)};
  if (is_terminal_) ::ioctl(out_.get(), TIOCSWINSZ, &window);
}

}  // namespace tether::keeper
