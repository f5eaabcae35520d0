// Goes through a job's output once, sorts its lines by who wrote them, and keeps those that may be
// about a failure. Its memory does not grow with the length of the output.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/diagnosis/lines.h"
#include "common/diagnosis/prefixes.h"

namespace tether::diagnosis {

// All lines that have the same prefix. That may be one rank's, or several ranks' and their
// launcher's.
struct Writer {
  // Either PyTorch's rank, in whichever file, or the file with any of the other two.
  std::optional<Rank> rank;
  std::uint32_t file = 0;
  std::optional<Rank> label;
  std::optional<Rank> local_rank;

  // The lowest and the highest of PyTorch's ranks that have followed this prefix.
  std::optional<Rank> lowest_inside;
  std::optional<Rank> highest_inside;

  bool is_label_sure = false;  // As in Prefix.
  std::uint64_t line_count = 0;

  // Those that were kept and its last few, oldest first. They are valid until more is fed.
  Lines lines() const;

 private:
  friend class Excerpt;

  // Adds those of its last `most` lines that are later than all the kept ones.
  void add_recent(Lines& lines, std::size_t most) const;

  std::deque<Line> kept_;
  std::size_t kept_bytes_ = 0;
  std::uint64_t last_kept_ = 0;  // As `line_count` was then.
  std::uint64_t since_notable_ =
      UINT32_MAX;             // Ordinary lines since one that may be about a failure.
  std::vector<Line> recent_;  // A ring, whose newest line is at `newest_`.
  std::size_t newest_ = 0;
  bool is_redrawing_ = false;  // Its last line ended with a carriage return.
  std::string unfinished_;     // The beginning of a line that mpirun has cut in two.
};

class Excerpt {
 public:
  static constexpr std::size_t kMostWriters = 16384;

  struct File {
    std::string name;
    std::optional<Rank> rank;  // That its name has.
    // Work went on after this line, although a launcher had reported a failure. 0 if it never did.
    std::uint64_t restarted_at = 0;
    // Counts the lines that read like work going on. Where lines have no times, it tells whether an
    // error was survived.
    std::uint64_t steps = 0;
    std::uint64_t line_count = 0;
  };

  // Of more than `most_bytes` of lines to keep, the oldest of those who wrote most are dropped.
  explicit Excerpt(std::size_t most_bytes) : most_bytes_(most_bytes) {}

  // All the pieces of a file come between these two.
  void begin_file(std::string name, std::optional<Rank> rank);
  void end_file();
  void feed(const OutputPiece& piece);

  const std::vector<File>& files() const { return files_; }
  const std::deque<Writer>& writers() const { return writers_; }
  bool has_dropped_lines() const { return has_dropped_; }

 private:
  // A line, or the part of one that has one prefix.
  struct Part {
    std::string_view text;
    Prefix prefix;
    bool may_be_notable = false;
    bool is_redrawn = false;
  };

  void read_block(std::string_view block);
  void read_line(std::string_view text, bool may_be_notable, bool is_redrawn);
  void add(Writer& writer, Part part);
  void count_step(std::string_view text);
  void keep_recent(Writer& writer);
  void note_kept(Writer& writer);
  void remember(Writer& writer, const Part& part);
  void keep(Writer& writer, const Part& part);
  void describe(Line& line, const Part& part) const;
  void drop_oldest();
  Writer& writer_for(const Prefix& prefix);
  Writer* find_or_add(const Prefix& prefix, bool must_add);

  std::size_t most_bytes_;
  std::size_t kept_bytes_ = 0;
  bool has_dropped_ = false;
  std::vector<File> files_;
  std::deque<Writer> writers_;
  std::unordered_map<std::uint64_t, Writer*> writer_by_key_;
  std::uint64_t number_ = 0;

  std::string unfinished_[2];  // The last line of stdout and of stderr, until it has ended.
  bool is_stderr_ = false;     // Of the piece being read.
  WallTime at_;
  std::optional<Prefix> redrawn_;  // The prefix of a line that goes on after a carriage return.
  std::uint64_t notable_at_ = 0;   // The last line that may be about a failure.
  std::uint64_t failed_at_ = 0;    // The last line in which a launcher reported a failure.
  int steps_since_failure_ = 0;
};

}  // namespace tether::diagnosis
