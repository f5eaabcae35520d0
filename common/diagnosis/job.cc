#include "common/diagnosis/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>
#include <tuple>

#include "common/diagnosis/counters.h"
#include "common/diagnosis/wording.h"
#include "common/signals.h"

namespace tether::diagnosis {
namespace {

// An error that may have been caught was survived if so many steps of work follow it.
constexpr std::uint64_t kStepsOfSurvival = 3;
// Any other needs this many, since a program that exits first writes what it has buffered.
constexpr std::uint64_t kStepsBeyondBuffers = 2000;

// The lines that one launcher, or one label of srun, has written to one file.
using Origin = std::pair<std::uint32_t, std::optional<Rank>>;

// Tells which rank a Writer is, if it is only one.
class RankFinder {
 public:
  // `launching` has the origins in which a launcher speaks of ranks that it has started.
  RankFinder(const Excerpt& excerpt, const std::set<Origin>& launching)
      : excerpt_(excerpt), launching_(launching) {
    find_real_labels();
    for (const Writer& writer : excerpt.writers()) {
      if (writer.rank) continue;
      if (writer.local_rank) {
        node_size_ = std::max(node_size_, *writer.local_rank + 1);
        if (writer.lowest_inside >= writer.local_rank)
          first_ranks_[origin_of(writer)] = *writer.lowest_inside - *writer.local_rank;
      }
      const bool has_several = writer.local_rank || writer.lowest_inside != writer.highest_inside ||
                               launching.contains(origin_of(writer));
      if (label_of(writer)) {
        labels_are_nodes_ |= has_several;
      } else if (!writer.local_rank) {
        files_are_nodes_ |= has_several && excerpt.files()[writer.file].rank.has_value();
      }
    }
  }

  std::optional<Rank> label_of(const Writer& writer) const {
    return files_with_labels_.contains(writer.file) ? writer.label : std::nullopt;
  }
  Origin origin_of(const Writer& writer) const { return {writer.file, label_of(writer)}; }
  bool are_labels_nodes() const { return labels_are_nodes_; }
  bool has_guessed() const { return has_guessed_; }

  std::optional<Rank> rank_of(const Writer& writer) {
    if (writer.rank) return writer.rank;
    const std::optional<Rank> label = label_of(writer);
    const std::optional<Rank> in_name = excerpt_.files()[writer.file].rank;
    if (writer.local_rank) return from_local(origin_of(writer), *writer.local_rank);
    if (label ? labels_are_nodes_
              : !in_name || files_are_nodes_ || files_with_labels_.contains(writer.file))
      return std::nullopt;
    return writer.lowest_inside ? writer.lowest_inside : label ? label : in_name;
  }

  std::optional<Rank> from_local(const Origin& origin, Rank local) {
    if (const auto first = first_ranks_.find(origin); first != first_ranks_.end())
      return first->second + local;
    const std::optional<Rank> node =
        origin.second ? origin.second : excerpt_.files()[origin.first].rank;
    if (!node && launching_.size() <= 1) return local;
    if (!node || node_size_ == 0) return std::nullopt;
    has_guessed_ = true;
    const std::uint64_t rank = std::uint64_t{*node} * node_size_ + local;
    return rank < kMostRanks ? std::optional<Rank>{rank} : std::nullopt;
  }

 private:
  // "3: " may as well be the number of a line or of an epoch.
  void find_real_labels() {
    struct Tally {
      std::uint64_t labels = 0;
      std::uint64_t labelled = 0;
      std::uint64_t unlabelled = 0;
      bool is_sure = false;
      bool has_pytorch = false;
    };
    std::map<std::uint32_t, Tally> tallies;
    for (const Writer& writer : excerpt_.writers()) {
      if (writer.rank) continue;
      Tally& tally = tallies[writer.file];
      (writer.label ? tally.labelled : tally.unlabelled) += writer.line_count;
      tally.labels += writer.label ? 1 : 0;
      tally.is_sure |= writer.is_label_sure;
      tally.has_pytorch |=
          writer.label && writer.lowest_inside && writer.label == writer.lowest_inside;
    }
    for (const auto& [file, tally] : tallies) {
      const bool is_numbering =
          tally.labels > 8 && tally.labelled <= tally.labels + tally.labels / 8;
      const bool are_common = tally.labels > 0 && 4 * tally.labelled >= tally.unlabelled;
      if (tally.is_sure || tally.has_pytorch || (are_common && !is_numbering))
        files_with_labels_.insert(file);
    }
  }

  const Excerpt& excerpt_;
  const std::set<Origin>& launching_;
  std::set<std::uint32_t> files_with_labels_;
  std::map<Origin, Rank> first_ranks_;
  Rank node_size_ = 0;
  bool labels_are_nodes_ = false;
  bool files_are_nodes_ = false;
  bool has_guessed_ = false;
};

class JobReader {
 public:
  JobReader(const Excerpt& excerpt, const VictimTest& victims, bool after_restarts)
      : excerpt_(excerpt), victims_(victims), after_restarts_(after_restarts) {}

  Job read() {
    find_launchers();
    RankFinder finder{excerpt_, launching_};
    for (const Writer& writer : excerpt_.writers()) sort_lines(writer, finder);
    for (auto& [origin, lines] : unranked_) {
      std::ranges::stable_sort(lines, {}, &Line::number);
      add_report(read_launcher_report(lines), origin, finder);
    }
    job_.has_guessed_ranks = finder.has_guessed();
    for (auto& [rank, process] : ranks_) {
      process.rank = rank;
      std::ranges::stable_sort(process.lines, {}, &Line::number);
      add_own_report(process);
      job_.processes.push_back(std::move(process));
      job_.world_size = std::max(job_.world_size, rank + 1);
    }
    job_.rank_count = job_.processes.size();
    for (Process& process : job_.processes) read_rank(process);
    for (auto& [origin, lines] : unranked_) read_unranked(std::move(lines));
    return std::move(job_);
  }

 private:
  Lines lines_of(const Writer& writer) const {
    Lines lines = writer.lines();
    if (after_restarts_) {
      std::erase_if(lines, [&](const Line* line) {
        return line->number <= excerpt_.files()[line->file].restarted_at;
      });
    }
    return lines;
  }

  void find_launchers() {
    const RankFinder labels{excerpt_, launching_};
    std::set<Origin> found;
    for (const Writer& writer : excerpt_.writers()) {
      if (writer.rank || writer.local_rank) continue;
      if (std::ranges::any_of(writer.lines(),
                              [](const Line* line) { return is_from_node_launcher(line->text); }))
        found.insert(labels.origin_of(writer));
    }
    launching_ = std::move(found);
  }

  void sort_lines(const Writer& writer, RankFinder& finder) {
    const std::optional<Rank> rank = finder.rank_of(writer);
    const Lines lines = lines_of(writer);
    if (rank) {
      if (!lines.empty()) std::ranges::copy(lines, std::back_inserter(ranks_[*rank].lines));
      return;
    }
    for (const Line* line : lines) {
      // The line with "what():" belongs to the one before it.
      const std::optional<Rank> named =
          contains(line->text, "what():") ? std::nullopt : rank_named_in(line->text);
      (named ? ranks_[*named].lines : unranked_[finder.origin_of(writer)]).push_back(line);
    }
  }

  // Slurm and the shell write into a rank's own output.
  void add_own_report(Process& process) {
    LauncherReport report = read_launcher_report(process.lines);
    for (Death& death : report.deaths) {
      if (!process.death && death.rank.value_or(*process.rank) == process.rank)
        process.death = std::move(death);
    }
    add_common(report);
  }

  void add_report(LauncherReport report, const Origin& origin, RankFinder& finder) {
    for (Death& death : report.deaths) {
      // Where srun or mpirun has started a launcher on each node, its numbers are not ranks.
      const bool is_of_node =
          (death.launcher == "srun" || death.launcher == "mpirun" || death.launcher == "tether") &&
          (finder.are_labels_nodes() || !launching_.empty());
      if (is_of_node && death.launcher != "tether") death.rank.reset();
      if (is_of_node && death.launcher == "tether") continue;
      if (death.rank && death.is_local_rank) death.rank = finder.from_local(origin, *death.rank);
      job_.has_launcher |= death.launcher != "the shell";
      if (!death.rank) {
        job_.launchers.deaths.push_back(std::move(death));
      } else if (std::optional<Death>& known = ranks_[*death.rank].death; !known) {
        known = std::move(death);
      }
    }
    if (launching_.size() == 1 && launching_.contains(origin))
      job_.world_size =
          std::max<Rank>(job_.world_size, report.deaths.size() + report.unnamed_stopped);
    add_common(report);
  }

  void add_common(LauncherReport& report) {
    LauncherReport& all = job_.launchers;
    if (report.stop && (!all.stop || report.stop->has_reason > all.stop->has_reason))
      all.stop = std::move(report.stop);
    if (report.verdict) all.verdict = std::move(report.verdict);
    if (report.oom_kill != nullptr) all.oom_kill = report.oom_kill;
    if (report.first_line != nullptr &&
        (all.first_line == nullptr || comes_before(*report.first_line, *all.first_line)))
      all.first_line = report.first_line;
    job_.world_size = std::max(job_.world_size, report.world_size);
  }

  // Slurm's time limit, for one, makes all ranks fail in all sorts of ways.
  bool is_caused_by_stop(const Error& error) const {
    const std::optional<OutsideStop>& stop = job_.launchers.stop;
    const bool is_after = stop && stop->line->file == error.last_line->file &&
                          comes_before(*stop->line, *error.last_line);
    return says_interrupted(error.message) ||
           (is_after && (stop->has_reason || victims_.of(error) != Victim::no));
  }

  bool is_survived(const Error& error) {
    const std::uint64_t steps =
        excerpt_.files()[error.last_line->file].steps - error.last_line->steps;
    const bool is_python = error.reaches_top || error.may_be_caught;
    if (error.is_final || !is_python ||
        steps < (error.may_be_caught ? kStepsOfSurvival : kStepsBeyondBuffers))
      return false;
    job_.survived_error = as_line(error.message);
    return true;
  }

  Findings findings_in(Lines& lines) const {
    std::erase_if(lines, [](const Line* line) { return is_from_launcher(line->text); });
    Findings findings = find_errors(lines);
    std::erase_if(findings.errors,
                  [](const Error& error) { return is_launchers_error(error.message); });
    return findings;
  }

  void set_error(Process& process, std::span<const Error> chain) const {
    const Error& last = chain.back();
    read_chain(chain, victims_, process.symptom);
    process.error_end = last.last_line;
    process.is_error_fatal = !last.may_be_caught && (!last.is_secondary || last.is_final);
  }

  void read_rank(Process& process) {
    const Findings findings = findings_in(process.lines);
    const std::span<const Error> chain = fatal_chain(
        findings.errors, [&](const Error& error) { return is_caused_by_stop(error); },
        [&](const Error& error) { return is_survived(error); });
    process.was_interrupted =
        !findings.errors.empty() && says_interrupted(findings.errors.back().message);
    if (chain.empty() && process.death && !process.death->traceback.empty() &&
        !process.is_error_quoted) {
      process.is_error_quoted = true;
      std::ranges::copy(pointers_to(process.death->traceback), std::back_inserter(process.lines));
      return read_rank(process);
    }
    if (chain.empty()) {
      read_plain(findings.ordinary, process);
    } else {
      set_error(process, chain);
    }
    read_surroundings(process.lines, process.symptom);
  }

  // The errors may be those of many ranks, so each stands for a process of its own.
  void read_unranked(Lines lines) {
    constexpr std::size_t kMostErrors = 256;
    const Findings findings = findings_in(lines);
    const std::span<const Error> errors = findings.errors;
    Process rest{.lines = std::move(lines)};
    for (std::size_t begin = 0, end = 1, count = 0; end <= errors.size() && count < kMostErrors;
         ++end) {
      if (end < errors.size() && errors[end].link != Error::Link::none) continue;
      std::span<const Error> chain = errors.subspan(begin, end - begin);
      begin = end;
      rest.was_interrupted |= says_interrupted(chain.back().message);
      while (!chain.empty() && is_caused_by_stop(chain.back()))
        chain = chain.first(chain.size() - 1);
      if (chain.empty() || is_survived(chain.back())) continue;
      ++count;
      Process& process = job_.processes.emplace_back();
      const auto after =
          std::ranges::upper_bound(rest.lines, chain.back().last_line->number, {}, &Line::number);
      process.lines.assign(after - std::min<std::ptrdiff_t>(after - rest.lines.begin(), 40), after);
      set_error(process, chain);
      read_surroundings(process.lines, process.symptom);
    }
    read_plain(findings.ordinary, rest);
    read_surroundings(rest.lines, rest.symptom);
    job_.processes.push_back(std::move(rest));
  }

  // With no error of a known form, one of the last lines may still say what is wrong.
  void read_plain(const Lines& ordinary, Process& process) const {
    // Other ranks write a little more before the launcher notices.
    constexpr std::size_t kLastOfRank = 3;
    constexpr std::size_t kLastOfAll = 16;
    const Line* report = job_.launchers.first_line;
    auto end = ordinary.end();
    if (!process.rank && report != nullptr)
      end = std::ranges::find_if(ordinary, [&](const Line* line) {
        return line->file == report->file && line->number >= report->number;
      });
    const std::size_t most = process.rank || report == nullptr ? kLastOfRank : kLastOfAll;
    const Line* found = nullptr;
    const Line* next = nullptr;
    for (auto at = end; at != ordinary.begin() && static_cast<std::size_t>(end - at) < most;) {
      const Line& line = **--at;
      if (steps_until_end(line) > kLastOfAll * std::max<std::uint64_t>(job_.world_size, 4)) break;
      const bool is_victim = victims_.of(line.text) != Victim::no;
      if (says_interrupted(line.text) ||
          (!is_victim && !says_out_of_memory(line.text) && !sounds_like_error(line.text)))
        continue;
      if (found == nullptr || !is_victim)
        std::tie(found, next) = std::pair{&line, at + 1 == end ? nullptr : at[1]};
      if (!is_victim || process.rank) break;
    }
    if (found == nullptr) return;
    read_plain_line(*found, next, victims_, process.symptom);
    process.error_end = found;
  }

  std::uint64_t steps_until_end(const Line& line) const {
    const Line* report = job_.launchers.first_line;
    const bool is_reported =
        report != nullptr && report->file == line.file && report->number > line.number;
    return (is_reported ? report->steps : excerpt_.files()[line.file].steps) - line.steps;
  }

  const Excerpt& excerpt_;
  const VictimTest& victims_;
  const bool after_restarts_;
  std::set<Origin> launching_;
  std::map<Rank, Process> ranks_;
  std::map<Origin, Lines> unranked_;
  Job job_;
};

}  // namespace

Job read_job(const Excerpt& excerpt, const VictimTest& victims, bool after_restarts) {
  return JobReader{excerpt, victims, after_restarts}.read();
}

bool comes_before(const Line& a, const Line& b) {
  if (a.file != b.file && a.stamp != 0 && b.stamp != 0 && a.stamp != b.stamp)
    return a.stamp < b.stamp;
  return a.number < b.number;
}

bool is_victim(const Process& process) { return process.symptom.victim != Victim::no; }

bool is_failure(const Death& death) {
  return !death.was_stopped && (death.signal || death.exit_code != 0);
}
bool has_died(const Process& process) {
  return process.death && is_failure(*process.death) && !process.was_interrupted;
}

std::string how_it_ended(const Death& death) {
  if (death.signal) return "killed by " + common::signal_name(*death.signal);
  return death.exit_code ? fmt::format("exited with code {}", *death.exit_code) : "failed";
}

}  // namespace tether::diagnosis
