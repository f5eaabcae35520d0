#include "common/diagnosis/excerpt.h"

#include <algorithm>
#include <utility>

#include "common/diagnosis/launchers.h"
#include "common/diagnosis/patterns.h"
#include "common/diagnosis/wording.h"

namespace tether::diagnosis {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
// A longer line is read in pieces of this size, and of a piece so much is kept.
constexpr std::size_t kLongestRead = 64 << 10;
constexpr std::size_t kLongestKept = 4096;
constexpr std::size_t kLongestRecent = 200;
// So many ordinary lines are kept after a notable one, since they may be the rest of its message.
constexpr std::uint64_t kContext = 4;
constexpr std::size_t kLinesBefore = 3;
// Only so many are searched for signs of work. After that it is plain that the program went on.
constexpr std::uint64_t kSearched = 300;
constexpr int kStepsOfRestart = 3;

// Every line that errors.cc, counters.cc or launchers.cc must see has a match, or closely follows
// one that has.
const LazyRE2 kNotable{
    R"(Traceback \(most|File "|Error|Exception|Throwable|ERROR|error:|rror in |[Ff]atal|FATAL|CRITICAL)"
    R"(|panic|[Tt]erminat|Assertion|[Aa]bort|ABORT|Kill|KILL|signal|[Ee]xit|EXIT|[Ff]ailed|Interrupt)"
    R"(|Segmentation|Bus error|Sanitizer|what\(\):|ProcessGroup|Work[A-Z]+\(|local_rank|  host  |Root Cause)"
    R"(|Process name|Remote daemon|Node failure|oom[-_]kill|errorcode|Caused by|During handling|The above exception|RUNNING AT|lost communication|disconnected|missing ranks|join collective|jax_worker)"
    R"(|F\d{3,4} \d\d:|: F |Xid|ECC|off the bus|GPU is lost|tether: |MEMBER: |peer ranks|nranks |Primary job|CANCELLED|MPI_ERR)",
    RE2::Latin1};

std::size_t find_notable(std::string_view text, std::size_t from) {
  re2::StringPiece found;
  return kNotable->Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, &found, 1)
             ? found.data() - text.data()
             : kNone;
}

bool reads_like_work(std::string_view text) {
  static const LazyRE2 kWork{
      R"((?i)\b(?:step|epoch|iter|iteration|batch|loss|done|finished|completed?)\b|it/s|s/it)",
      RE2::Latin1};
  return matches(text, kWork);
}

// The frames of a stack, and other lines that belong to the one before them.
bool continues_previous(std::string_view text) {
  return text[0] == ' ' || text[0] == '\t' || text[0] == '#' || text.starts_with("│") ||
         text.starts_with("Thread 0x") || text.starts_with("Current thread") ||
         text.starts_with("goroutine ");
}

// There can be very many of these, and they say nothing.
bool is_chatter(std::string_view text) {
  return text.starts_with("frame #") || text.starts_with("Exception raised from ") ||
         text.starts_with("wandb:");
}

std::size_t bytes_of(const Line& line) { return sizeof(Line) + line.text.size() + 32; }

}  // namespace

Lines Writer::lines() const {
  Lines all;
  for (const Line& line : kept_) all.push_back(&line);
  add_recent(all, recent_.size());
  return all;
}

void Writer::add_recent(Lines& lines, std::size_t most) const {
  const std::uint64_t kept = kept_.empty() ? 0 : kept_.back().number;
  for (std::size_t age = std::min(most, recent_.size()); age-- > 0;) {
    const Line& line = recent_[(newest_ + recent_.size() - age) % recent_.size()];
    if (line.number > kept) lines.push_back(&line);
  }
}

void Excerpt::begin_file(std::string name, std::optional<Rank> rank) {
  files_.push_back({std::move(name), rank});
  redrawn_.reset();
  failed_at_ = notable_at_ = 0;
}

void Excerpt::end_file() {
  for (const bool is_stderr : {false, true}) {
    is_stderr_ = is_stderr;
    std::string& rest = unfinished_[is_stderr ? 1 : 0];
    if (!rest.empty()) read_block(std::exchange(rest, {}) + '\n');
  }
  for (Writer& writer : writers_) {
    if (writer.unfinished_.empty()) continue;
    ++number_;
    add(writer, {.text = std::exchange(writer.unfinished_, {}), .may_be_notable = true});
  }
}

void Excerpt::feed(const OutputPiece& piece) {
  is_stderr_ = piece.is_stderr;
  at_ = piece.at;
  std::string& unfinished = unfinished_[piece.is_stderr ? 1 : 0];
  std::string_view data = piece.data;
  if (!unfinished.empty()) {
    const std::size_t end = data.substr(0, kLongestRead).find('\n');
    const std::string_view rest = data.substr(0, end == kNone ? kLongestRead : end + 1);
    unfinished += rest;
    data.remove_prefix(rest.size());
    if (end == kNone && unfinished.size() < kLongestRead) return;
    read_block(std::exchange(unfinished, {}));
  }
  std::size_t whole = data.rfind('\n') + 1;
  if (data.size() - whole > kLongestRead) whole = data.size();
  read_block(data.substr(0, whole));
  unfinished = data.substr(whole);
}

// To search a whole block for something rare is much faster than to search each of its lines.
void Excerpt::read_block(std::string_view block) {
  std::size_t notable = find_notable(block, 0);
  std::size_t escape = block.find('\x1b');
  std::size_t carriage_return = block.find('\r');
  std::size_t newline = block.find('\n');
  for (std::size_t start = 0; start < block.size();) {
    const std::size_t end = std::min({newline, carriage_return, block.size()});
    const std::string_view text = block.substr(start, end - start);
    const bool is_redrawn = end == carriage_return && end + 1 != newline;
    if (escape < end) {
      read_line(without_escapes(text), true, is_redrawn);
    } else if (!text.empty()) {
      read_line(text, notable < end, is_redrawn);
    }
    if (end == newline) {
      redrawn_.reset();
      ++files_.back().line_count;
    }
    start = std::min(end + 1, block.size());
    if (notable < start) notable = find_notable(block, start);
    if (escape < start) escape = block.find('\x1b', start);
    if (carriage_return < start) carriage_return = block.find('\r', start);
    if (newline < start) newline = block.find('\n', start);
  }
}

void Excerpt::read_line(std::string_view text, bool may_be_notable, bool is_redrawn) {
  if (constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf"; text.starts_with(kByteOrderMark))
    text.remove_prefix(kByteOrderMark.size());
  Prefix outer = redrawn_.value_or(Prefix{});
  while (!text.empty()) {
    ++number_;
    Prefix prefix = take_prefix(text);
    // A launcher puts its label before the line, whatever is written into the line afterwards.
    if (!prefix.label) prefix.label = outer.label;
    if (!prefix.local_rank) prefix.local_rank = outer.local_rank;
    if (prefix.stamp == 0) prefix.stamp = outer.stamp;
    outer = prefix;
    Part part{text.substr(0, next_rank_in(text)), prefix, may_be_notable, is_redrawn};
    text.remove_prefix(part.text.size());
    Writer& writer = writer_for(prefix);
    if (prefix.is_stderr && !text.empty() && writer.unfinished_.size() < kLongestRecent) {
      writer.unfinished_ += part.text.substr(0, kLongestKept);
    } else if (writer.unfinished_.empty()) {
      add(writer, part);
    } else {
      const std::string whole = std::exchange(writer.unfinished_, {}).append(part.text);
      add(writer, {whole, prefix, true, is_redrawn});
    }
  }
  redrawn_ = is_redrawn ? std::optional{outer} : std::nullopt;
}

void Excerpt::add(Writer& writer, Part part) {
  // A terminal, or a copy from one, may pad lines with spaces.
  while (part.text.ends_with(' ')) part.text.remove_suffix(1);
  const std::string_view text = part.text;
  if (trim(text).empty() || is_chatter(text)) return;
  ++writer.line_count;
  if (part.may_be_notable && find_notable(text, 0) != kNone) {
    notable_at_ = number_;
    if (is_warning(text) && !is_from_launcher(text) && !says_hardware_fault(text) &&
        !contains(text, "missing ranks")) {
      // What follows a warning is its own, and no earlier error's.
      writer.since_notable_ = std::max(writer.since_notable_, kContext);
    } else {
      keep_recent(writer);
      writer.since_notable_ = 0;
      keep(writer, part);
    }
    if (ends_an_attempt(text)) {
      failed_at_ = number_;
      steps_since_failure_ = 0;
    }
  } else if (writer.since_notable_ >= kContext) {
    count_step(text);
  } else {
    keep(writer, part);
    if (!continues_previous(text)) {
      ++writer.since_notable_;
      count_step(text);
    }
  }
  remember(writer, part);
}

void Excerpt::count_step(std::string_view text) {
  File& file = files_.back();
  if (notable_at_ != 0 && number_ - notable_at_ <= kSearched && !reads_like_work(text)) return;
  ++file.steps;
  if (failed_at_ != 0 && ++steps_since_failure_ == kStepsOfRestart)
    file.restarted_at = std::exchange(failed_at_, 0);
}

void Excerpt::describe(Line& line, const Part& part) const {
  line.at = at_;
  line.number = number_;
  line.is_stderr = part.prefix.is_stderr.value_or(is_stderr_);
  line.tag = part.prefix.rank;
  line.file = files_.size() - 1;
  line.line_in_file = files_.back().line_count + 1;
  line.stamp = part.prefix.stamp;
  line.steps = files_.back().steps;
}

void Excerpt::remember(Writer& writer, const Part& part) {
  if (!std::exchange(writer.is_redrawing_, part.is_redrawn) &&
      ++writer.newest_ == writer.recent_.size()) {
    writer.newest_ = 0;
  }
  Line& line = writer.recent_[writer.newest_];
  line.text.assign(part.text.substr(0, kLongestRecent));
  line.follows_gap = true;  // It is no part of an earlier message, or it would have been kept.
  describe(line, part);
}

// The lines just before a failure show how far the program had come.
void Excerpt::keep_recent(Writer& writer) {
  Lines before;
  writer.add_recent(before, kLinesBefore);
  for (const Line* line : before) {
    writer.kept_.push_back(*line);
    note_kept(writer);
  }
}

void Excerpt::keep(Writer& writer, const Part& part) {
  Line& line = writer.kept_.emplace_back();
  line.text = part.text.substr(0, kLongestKept);
  describe(line, part);
  line.follows_gap = std::exchange(writer.last_kept_, writer.line_count) + 1 != writer.line_count;
  note_kept(writer);
}

void Excerpt::note_kept(Writer& writer) {
  writer.kept_bytes_ += bytes_of(writer.kept_.back());
  kept_bytes_ += bytes_of(writer.kept_.back());
  if (kept_bytes_ > most_bytes_) drop_oldest();
}

// The culprit has often written least, so the writers who have most lose theirs first.
void Excerpt::drop_oldest() {
  has_dropped_ = true;
  for (std::size_t share = most_bytes_; kept_bytes_ > most_bytes_ / 4 * 3;) {
    share = share / 4 * 3;
    for (Writer& writer : writers_) {
      for (; writer.kept_bytes_ > share; writer.kept_.pop_front()) {
        writer.kept_bytes_ -= bytes_of(writer.kept_.front());
        kept_bytes_ -= bytes_of(writer.kept_.front());
      }
    }
  }
}

Writer& Excerpt::writer_for(const Prefix& prefix) {
  Writer* outer = find_or_add({.label = prefix.label, .local_rank = prefix.local_rank}, false);
  if (outer == nullptr) outer = find_or_add({}, true);
  outer->is_label_sure |= prefix.is_label_sure;
  if (!prefix.rank) return *outer;
  outer->lowest_inside = std::min(outer->lowest_inside.value_or(kMostRanks), *prefix.rank);
  outer->highest_inside = std::max(outer->highest_inside, prefix.rank);
  Writer* inner = find_or_add({.rank = prefix.rank}, false);
  return inner != nullptr ? *inner : *outer;
}

Writer* Excerpt::find_or_add(const Prefix& prefix, bool must_add) {
  constexpr int kBits = 18;  // Enough for kMostRanks and one more.
  const auto bits = [](std::optional<Rank> rank) -> std::uint64_t { return rank ? *rank + 1 : 0; };
  const std::uint64_t key = prefix.rank
                                ? *prefix.rank
                                : (std::uint64_t{files_.size()} << 2 * kBits) |
                                      (bits(prefix.label) << kBits) | bits(prefix.local_rank);
  if (const auto found = writer_by_key_.find(key); found != writer_by_key_.end())
    return found->second;
  // What looks like a label may be the number of a line or a step, and must leave room for the
  // ranks.
  if (!must_add && writers_.size() >= (prefix.rank ? 2 * kMostWriters : kMostWriters))
    return nullptr;
  Writer& writer = writers_.emplace_back();
  writer.rank = prefix.rank;
  writer.file = files_.size() - 1;
  writer.label = prefix.label;
  writer.local_rank = prefix.local_rank;
  writer.recent_.resize(writers_.size() <= 1024 ? 10 : 1);
  return writer_by_key_[key] = &writer;
}

}  // namespace tether::diagnosis
