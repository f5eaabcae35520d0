#include "common/diagnosis/counters.h"

#include <algorithm>

#include "common/diagnosis/errors.h"
#include "common/diagnosis/launchers.h"
#include "common/diagnosis/patterns.h"
#include "common/diagnosis/prefixes.h"
#include "common/parse_number.h"

namespace tether::diagnosis {
namespace {

constexpr std::size_t kMostProcessGroups = 8;
constexpr std::size_t kMostMissing = 64;

// PyTorch prints -1 for none, and some versions print that as an unsigned number.
std::int64_t counter(const std::string& digits) {
  return common::parse_number<std::int64_t>(digits).value_or(-1);
}

// "[PG 2 Rank 0]" or "[PG ID 2 PG GUID 17(tensor) Rank 0]". Only the GUID is the same on all ranks.
std::string process_group_in(std::string_view text) {
  static const LazyRE2 kGroup{R"(\[PG (?:ID )?(\w{1,64})(?: PG GUID (\w{1,64}))?)", RE2::Latin1};
  std::string id;
  std::string guid;
  matches(text, kGroup, &id, &guid);
  return guid.empty() ? id : guid;
}

class CounterReader {
 public:
  void read(std::string_view text) {
    static const LazyRE2 kAny{
        R"(Work[A-Z]+\(|enqueued|is running|monitoredBarrier|issing ranks|join collective|^/job:|^#\d|debug info to )",
        RE2::Latin1};
    if (!matches(text, kAny)) return;
    timeout(text);
    status(text);
    fingerprint(text);
    missing(text);
    flight_recorder(text);
  }

  Counters finish() { return std::move(counters_); }

 private:
  Collective& in_group(const std::string& name) {
    std::vector<Collective>& all = counters_.collectives;
    const auto found = std::ranges::find(all, name, &Collective::process_group);
    if (found != all.end()) return *found;
    if (all.size() == kMostProcessGroups) return ignored_ = {};
    return all.emplace_back(Collective{.process_group = name});
  }

  // This line does not name the process group. The next one does, with the same number.
  void timeout(std::string_view text) {
    static const LazyRE2 kWork{
        R"(timeout: Work[A-Z]+\((?:SeqNum=(\d+), )?OpType=(\w{1,64})(?:, NumelIn=(\d{1,20}))?)",
        RE2::Latin1};
    std::string work;
    std::string operation;
    std::string size;
    if (!matches(text, kWork, &work, &operation, &size)) return;
    const auto known = std::ranges::find(counters_.collectives, counter(work), &Collective::work);
    // Later works time out for the first one's sake.
    if (known == counters_.collectives.end() && has_timed_out()) return;
    Collective& collective = known != counters_.collectives.end() ? *known : in_group("");
    if (!collective.operation.empty()) return;
    collective.work = counter(work);
    collective.operation = operation;
    collective.size = size;
  }

  void status(std::string_view text) {
    static const LazyRE2 kStatus{
        R"((?:(?:work|sequence id): (\d+),? (?:PG status: )?)?[Ll]ast enqueued (?:\w+ )?work: (-?\d+), )"
        R"((?:last started [^,]*, (?:last started [^,]*, )?)?last completed (?:\w+ )?work: (-?\d+))",
        RE2::Latin1};
    std::string work;
    std::string enqueued;
    std::string completed;
    if (!matches(text, kStatus, &work, &enqueued, &completed)) return;
    Collective timed_out;
    if (!work.empty()) timed_out = take_unnamed(counter(work));
    Collective& collective = in_group(process_group_in(text));
    if (!work.empty() && !collective.work) {
      collective.work = counter(work);
      collective.operation = timed_out.operation;
      collective.size = timed_out.size;
    }
    collective.last_enqueued = counter(enqueued);
    collective.last_completed = counter(completed);
  }

  bool has_timed_out() const {
    return std::ranges::any_of(counters_.collectives,
                               [](const Collective& each) { return each.work.has_value(); });
  }

  Collective take_unnamed(std::int64_t work) {
    std::vector<Collective>& all = counters_.collectives;
    const auto found = std::ranges::find_if(all, [&](const Collective& each) {
      return each.process_group.empty() && each.work == work;
    });
    if (found == all.end()) return {};
    Collective taken = std::move(*found);
    all.erase(found);
    return taken;
  }

  // With TORCH_DISTRIBUTED_DEBUG=DETAIL, each rank compares its operation with the others', over
  // gloo.
  void fingerprint(std::string_view text) {
    static const LazyRE2 kOwn{
        R"(mismatch between collectives on ranks\. Rank \d+ is running (?:inconsistent )?collective: )"
        R"(CollectiveFingerPrint\((?:SequenceNumber=(\d+),? ?)?OpType=(\w{1,64})(?:, TensorShape=(\[[\d, ]{0,64}\]))?)",
        RE2::Latin1};
    std::string work;
    std::string operation;
    std::string shape;
    if (!matches(text, kOwn, &work, &operation, &shape)) return;
    Collective& collective = in_group("");
    collective.work = counter(work);
    collective.operation = operation;
    collective.size = shape;
  }

  void missing(std::string_view text) {
    static const LazyRE2 kRanks{
        R"(Ranks? ([\d, ]+) failed to pass monitoredBarrier|\[missing ranks: ([\d, ]+))"
        R"(|\[([\d, ]+)\] finished collective #\d+, but didn't join|^/job:jax_worker/replica:0/task:(\d+)\s*$)",
        RE2::Latin1};
    std::string lists[4];
    if (!matches(text, kRanks, &lists[0], &lists[1], &lists[2], &lists[3])) return;
    std::vector<Rank>& ranks = in_group("").missing;
    for (const Rank rank : ranks_in(lists[0] + lists[1] + lists[2] + lists[3])) {
      if (ranks.size() < kMostMissing && std::ranges::count(ranks, rank) == 0)
        ranks.push_back(rank);
    }
  }

  void flight_recorder(std::string_view text) {
    static const LazyRE2 kFrame{R"(^#\d+ (\S+) from (.*):(\d+)\s*$)", RE2::Latin1};
    static const LazyRE2 kDump{R"(Finished writing .* debug info to (\S+))", RE2::Latin1};
    std::string function;
    std::string path;
    std::string line;
    if (counters_.place.empty() && matches(text, kFrame, &function, &path, &line) &&
        !is_python_library(path))
      counters_.place = as_line(place_at(function, path, line));
    if (matches(text, kDump, &path)) counters_.dump = as_line(path);
  }

  Counters counters_;
  Collective ignored_;
};

}  // namespace

Counters read_counters(const Lines& lines) {
  CounterReader reader;
  for (const Line* line : lines) reader.read(line->text);
  return reader.finish();
}

std::optional<Rank> rank_named_in(std::string_view line) {
  static const LazyRE2 kRank{
      R"((?:ProcessGroup\w+\.cpp:\d+\] \[[^\]]*?|mismatch between collectives on ranks\. )Rank (\d+))",
      RE2::Latin1};
  Rank rank = 0;
  if (!contains(line, "Rank ") || !matches(line, kRank, &rank) || rank >= kMostRanks)
    return std::nullopt;
  return rank;
}

}  // namespace tether::diagnosis
