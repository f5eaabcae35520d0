#include "common/diagnosis/account.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "common/text.h"

namespace tether::diagnosis {
namespace {

constexpr std::size_t kShownLines = 10;

std::string without_digits(std::string text) {
  std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
  return text;
}

class Account {
 public:
  Account(const Job& job, const Culprit& culprit, Blame& blame)
      : job_(job),
        ranks_(job.processes.data(), job.rank_count),
        culprit_(culprit.process),
        has_unranked_error_(culprit.has_unranked_error),
        is_firm_(culprit.is_firm),
        blame_(blame) {}

  void add_others() {
    Symptom& cause = *blame_.cause;
    const bool is_error =
        culprit_ != nullptr && cause.printed_at && !culprit_->symptom.message.empty();
    const std::string error = is_error ? without_digits(culprit_->symptom.message) : "";
    std::vector<Rank> alike;
    std::vector<Rank> victims;
    const Process* first = nullptr;
    for (const Process& each : ranks_) {
      if (&each == culprit_) continue;
      if (is_error && without_digits(each.symptom.message) == error) {
        alike.push_back(*each.rank);
      } else if (is_victim(each)) {
        victims.push_back(*each.rank);
        if (first == nullptr) first = &each;
      }
    }
    if (!alike.empty() && alike.size() + 1 == job_.world_size) {
      cause.evidence.push_back(fmt::format(
          "all {} ranks failed alike, so none of them is the culprit", job_.world_size));
    } else if (!alike.empty()) {
      cause.evidence.push_back(rank_names(alike) + " failed alike");
    }
    if (first != nullptr && (cause.rank || cause.fault != Fault::stall)) {
      cause.evidence.push_back(fmt::format("{} {}: {}", rank_names(victims),
                                           victims.size() > 1 ? "are victims" : "is a victim",
                                           common::shorten(first->symptom.message, 100)));
    }
    const std::optional<OutsideStop>& stop = job_.launchers.stop;
    if (stop && stop->has_reason && stop->message != cause.message)
      cause.evidence.push_back("afterwards: " + stop->message);
  }

  void add_last_lines() {
    const Process* process = culprit_;
    blame_.are_last_lines_own =
        process != nullptr && process->rank && !has_unranked_error_ && !process->lines.empty();
    if (process == nullptr || process->lines.empty()) {
      if (job_.processes.size() == job_.rank_count) return;
      process = &job_.processes.back();
    }
    const Line* end = process == culprit_ ? process->error_end : nullptr;
    const Line* report = process->rank ? nullptr : job_.launchers.first_line;
    Lines lines;
    for (const Line* line : process->lines) {
      const bool is_late = end != nullptr ? line->number > end->number
                                          : report != nullptr && line->number >= report->number;
      if (!is_late && line->text.find_first_not_of("-= ") != std::string::npos)
        lines.push_back(line);
    }
    for (const Line* line : std::span{lines}.last(std::min(lines.size(), kShownLines)))
      blame_.last_lines.push_back(as_line(line->text));
  }

  void add_ranks_and_moments() {
    struct Sign {
      const Line* line;
      std::optional<Rank> rank;
      std::string what;
    };
    std::vector<Sign> moments;
    for (const Process& each : job_.processes) {
      const bool has_error =
          each.error_end != nullptr && (each.symptom.is_explicit || each.rank || &each == culprit_);
      if (has_error) moments.push_back({each.error_end, each.rank, each.symptom.message});
      if (has_died(each))
        moments.push_back({each.death->line, each.rank, how_it_ended(*each.death)});
      if (!each.rank) continue;
      blame_.ranks.push_back({*each.rank, is_victim(each),
                              has_error        ? each.symptom.message
                              : has_died(each) ? how_it_ended(*each.death)
                                               : ""});
    }
    for (const Death& death : job_.launchers.deaths) {
      if (is_failure(death))
        moments.push_back(
            {death.line, {}, fmt::format("{}: {}", death.launcher, how_it_ended(death))});
    }
    for (const auto* stop : {&job_.launchers.stop, &job_.launchers.verdict}) {
      if (*stop) moments.push_back({(*stop)->line, (*stop)->rank, as_message((*stop)->message)});
    }
    const bool has_stamps =
        std::ranges::all_of(moments, [](const Sign& each) { return each.line->stamp != 0; });
    std::ranges::stable_sort(moments, {}, [&](const Sign& each) {
      return std::pair{has_stamps ? each.line->stamp : 0, each.line->number};
    });
    for (Sign& each : moments)
      blame_.moments.push_back({each.line->file, each.line->line_in_file, each.line->at, each.rank,
                                std::move(each.what)});
    const auto is_elsewhere = [&](const Sign& each) {
      return each.line->file != moments[0].line->file;
    };
    blame_.is_ordered = has_stamps || std::ranges::none_of(moments, is_elsewhere);
    if (!blame_.is_ordered)
      blame_.unknowns.emplace_back("which rank failed first: the files have no timestamps");
  }

  void add_unknowns() {
    std::vector<std::string>& unknowns = blame_.unknowns;
    if (!blame_.cause) {
      unknowns.emplace_back(
          "whether the job succeeded, hung or was killed: none of these need leave a line");
      if (!job_.survived_error.empty())
        unknowns.push_back("whether this mattered, since work went on after it: " +
                           job_.survived_error);
      return;
    }
    if (culprit_ != nullptr && !culprit_->rank)
      unknowns.emplace_back("the rank: the lines have no prefix that names one");
    if (culprit_ != nullptr && !culprit_->death && !blame_.exit_code &&
        !blame_.cause->rank_signal && blame_.cause->printed_at)
      unknowns.emplace_back("its exit code: no launcher reports it");
    if (blame_.cause->fault == Fault::stall && is_firm_)
      unknowns.emplace_back("what the ranks were doing: a log has no stacks");
    if (job_.has_guessed_ranks)
      unknowns.emplace_back(
          "the ranks of other nodes for sure: all nodes are taken to have equally many");
  }

 private:
  const Job& job_;
  std::span<const Process> ranks_;
  const Process* culprit_;
  bool has_unranked_error_;
  bool is_firm_;
  Blame& blame_;
};

}  // namespace

void add_account(const Job& job, const Culprit& culprit, Blame& blame) {
  Account account{job, culprit, blame};
  if (blame.cause) account.add_others();
  account.add_last_lines();
  account.add_ranks_and_moments();
  account.add_unknowns();
}

}  // namespace tether::diagnosis
