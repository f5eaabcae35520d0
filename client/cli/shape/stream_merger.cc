#include "client/cli/shape/stream_merger.h"

#include <utility>

namespace tether::cli {
namespace {

OutputStream other_than(OutputStream stream) {
  return stream == OutputStream::out ? OutputStream::err : OutputStream::out;
}

}  // namespace

void StreamMerger::write(OutputStream stream, std::string_view data) {
  Side& own = side(stream);
  latest_ = stream;
  if (std::exchange(own.was_ended, false) && data.starts_with('\n')) data.remove_prefix(1);
  if (const std::size_t newline = data.rfind('\n'); newline != std::string_view::npos) {
    own.unfinished += data.substr(0, newline + 1);
    data.remove_prefix(newline + 1);
    pass_unfinished(stream);
    open_.reset();
  }
  own.unfinished += data;
  if (own.unfinished.size() > options_.most_held) pass_unfinished(stream);
}

void StreamMerger::show_unfinished() {
  for (const OutputStream stream : {latest_, other_than(latest_)}) {
    const std::string_view text = side(stream).unfinished;
    // The other stream only gets a place that is free.
    if (text.empty() || (stream != latest_ && open_)) continue;
    const bool is_begun = open_ && open_->stream == stream && open_->drawn == 0;
    if (is_begun || text.find('\r') != std::string_view::npos) {
      pass_unfinished(stream);
    } else if (options_.is_terminal) {
      sink_(stream, text.substr(make_way(stream)));
      open_ = {stream, text.size()};
    }
  }
}

void StreamMerger::finish() {
  const OutputStream first = open_ ? open_->stream : other_than(latest_);
  for (const OutputStream stream : {first, other_than(first)}) {
    if (!side(stream).unfinished.empty()) pass_unfinished(stream);
  }
  sides_ = {};
  open_.reset();
}

// Returns how much of the stream's unfinished line is there already.
std::size_t StreamMerger::make_way(OutputStream stream) {
  if (!open_) return 0;
  if (open_->stream == stream) return open_->drawn;
  if (open_->drawn > 0) {
    sink_(open_->stream, "\r\x1b[K");
  } else if (options_.adds_newlines) {
    sink_(open_->stream, "\n");
    side(open_->stream).was_ended = side(open_->stream).unfinished.empty();
  }
  return 0;
}

void StreamMerger::pass_unfinished(OutputStream stream) {
  std::string& text = side(stream).unfinished;
  sink_(stream, std::string_view{text}.substr(make_way(stream)));
  text.clear();
  open_ = {stream, 0};
}

}  // namespace tether::cli
