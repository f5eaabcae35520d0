#include "common/diagnosis/blame.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <tuple>
#include <utility>

#include "common/diagnosis/account.h"
#include "common/diagnosis/collectives.h"
#include "common/diagnosis/job.h"

namespace tether::diagnosis {
namespace {

bool has_own_error(const Process& process) {
  return !process.symptom.message.empty() && !is_victim(process);
}

// Where the failure of a process first shows. Null if it does not.
const Line* first_sign(const Process& process) {
  return process.error_end != nullptr ? process.error_end
         : process.death              ? process.death->line
                                      : nullptr;
}

class Judge {
 public:
  explicit Judge(Job job) : job_(std::move(job)), ranks_(job_.processes.data(), job_.rank_count) {}

  Blame judge() {
    match_unranked_error();
    is_firm_ = hardware() || killed() || own_error() || crashed() || unranked_error() ||
               counters(false) || outside_stop(true);
    std::ignore = is_firm_ || exit_code() || early_exit() || verdict() || doubtful_error() ||
                  unranked_death() || counters(true) || silence() || first_victim() ||
                  outside_stop(false) || interrupted();
    add_account(job_, {culprit_, culprit_ == matched_, is_firm_}, blame_);
    blame_.has_launcher = job_.has_launcher;
    return std::move(blame_);
  }

  // After judge(). The cause is one that later lines alone could not show by chance.
  bool is_firm() const { return is_firm_; }

 private:
  template <typename Test>
  Process* earliest(Test holds) {
    Process* found = nullptr;
    for (Process& process : job_.processes) {
      if (first_sign(process) == nullptr || !holds(process)) continue;
      if (found == nullptr || is_earlier(process, *found)) found = &process;
    }
    return found;
  }

  static bool is_earlier(const Process& a, const Process& b) {
    const Line& first = *first_sign(a);
    const Line& second = *first_sign(b);
    // The order of lines says nothing between files, nor within a launcher's summary.
    const bool is_ordered = a.error_end != nullptr && b.error_end != nullptr &&
                            !a.is_error_quoted && !b.is_error_quoted &&
                            (first.file == second.file || (first.stamp != 0 && second.stamp != 0));
    const auto is_first = [](const Process& process) {
      return process.death && process.death->is_first;
    };
    return is_ordered || is_first(a) == is_first(b) ? comes_before(first, second) : is_first(a);
  }

  // A launcher names the rank that died, and a line without a prefix may say why. Python's fault
  // handler prints such lines, and so does PyTorch before the ranks have met.
  void match_unranked_error() {
    Process* dead =
        earliest([](const Process& each) { return has_died(each) && each.death->is_first; });
    if (dead == nullptr || !dead->symptom.message.empty() || dead->death->signal == SIGKILL) return;
    const bool has_signal = dead->death->signal.has_value();
    // The first to exit may be a victim, and then it is unknown who printed what.
    const auto is_unranked_victim = [](const Process& each) {
      return !each.rank && is_victim(each) && each.symptom.is_explicit;
    };
    if (!has_signal && earliest(is_unranked_victim) != nullptr) return;
    const auto fits = [&](const Process& each) {
      if (each.rank || !has_own_error(each)) return false;
      const bool is_crash = each.symptom.message.starts_with("Fatal Python error") ||
                            each.symptom.message.starts_with("terminate called");
      return has_signal ? is_crash || each.symptom.place.find(".py:") == std::string::npos
                        : !is_crash;
    };
    Process* writer =
        earliest([&](const Process& each) { return fits(each) && each.is_error_fatal; });
    if (writer == nullptr)
      writer =
          earliest([&](const Process& each) { return fits(each) && each.symptom.is_explicit; });
    if (writer == nullptr) writer = earliest(fits);
    if (writer == nullptr) return;
    matched_ = dead;
    dead->symptom = std::exchange(writer->symptom, {});
    dead->error_end = std::exchange(writer->error_end, nullptr);
    dead->is_error_fatal = writer->is_error_fatal;
    dead->lines = writer->lines;
  }

  // Each of the rules below returns true if it has found the cause.

  bool hardware() {
    const auto faulty = std::ranges::find_if(
        job_.processes, [](const Process& each) { return each.symptom.host_fault; });
    return faulty != job_.processes.end() && blame_end(&*faulty);
  }

  // No error of another rank leads to SIGKILL, except from a launcher.
  bool killed() {
    return blame_end(earliest([&](const Process& each) {
      return has_died(each) && each.death->signal == SIGKILL && !is_victim(each) &&
             (each.death->is_first || each.death->out_of_memory);
    }));
  }

  bool own_error() {
    return blame_end(earliest([](const Process& each) {
      return each.rank && has_own_error(each) &&
             (each.is_error_fatal || (each.symptom.is_explicit && has_died(each)));
    }));
  }

  bool crashed() {
    return blame_end(earliest([](const Process& each) {
      return has_died(each) && each.death->signal && !is_victim(each);
    }));
  }

  bool unranked_error() {
    return blame_end(
        earliest([](const Process& each) { return has_own_error(each) && each.is_error_fatal; }));
  }

  bool counters(bool from_silence) {
    std::vector<RankProgress> progress;
    for (const Process& each : ranks_)
      progress.push_back({rank_name(*each.rank), each.rank, each.symptom.collectives});
    for (const Rank rank : unseen_ranks()) progress.push_back({rank_name(rank), rank, {}});
    for (const Process& each : unranked()) {
      // Horovod's list of missing ranks is good whoever has printed it.
      const auto names_missing = [](const Collective& collective) {
        return !collective.missing.empty();
      };
      if (std::ranges::any_of(each.symptom.collectives, names_missing))
        progress.push_back({"the output", {}, each.symptom.collectives});
    }
    std::optional<Disagreement> found = compare_collectives(progress);
    if (!found || found->is_from_silence != from_silence) return false;
    Symptom& cause =
        blame_rank(found->culprits.empty() ? std::nullopt : progress[found->culprits[0]].rank,
                   Fault::stall, found->message);
    cause.evidence = std::move(found->evidence);
    if (from_silence) cause.victim = Victim::waited;
    if (culprit_ != nullptr && !culprit_->symptom.collectives.empty())
      cause.place = culprit_->symptom.place;
    const auto knows_call = [&](const Process& each) {
      return &each != culprit_ && !each.symptom.collectives.empty() && !each.symptom.place.empty();
    };
    if (const Process* waiter = earliest(knows_call); waiter != nullptr && waiter->rank)
      cause.evidence.push_back(fmt::format("{} had called its operation at {}",
                                           rank_name(*waiter->rank), waiter->symptom.place));
    if (culprit_ != nullptr)
      std::ranges::copy(culprit_->symptom.evidence, std::back_inserter(cause.evidence));
    return true;
  }

  bool outside_stop(bool with_reason) {
    const std::optional<OutsideStop>& stop = job_.launchers.stop;
    return stop && stop->has_reason == with_reason && blame_stop(*stop);
  }

  bool exit_code() {
    // Where errors name no rank, a victim's may be that of any rank.
    if (earliest([](const Process& each) {
          return !each.rank && each.symptom.is_explicit && is_victim(each);
        }) != nullptr)
      return false;
    const std::optional<OutsideStop>& stop = job_.launchers.stop;
    return blame_end(earliest([&](const Process& each) {
      return has_died(each) && !is_victim(each) &&
             (!stop || comes_before(*each.death->line, *stop->line));
    }));
  }

  bool early_exit() {
    const Process* leaver = earliest([](const Process& each) {
      return each.death && each.death->exit_code == 0 && each.death->is_first;
    });
    if (leaver == nullptr) return false;
    blame_rank(leaver->rank, Fault::early_exit,
               "exited with code 0 while the others still needed it");
    blame_.exit_code = 0;
    return true;
  }

  bool verdict() { return job_.launchers.verdict && blame_stop(*job_.launchers.verdict); }

  bool doubtful_error() {
    const bool has_victims = earliest(is_victim) != nullptr;
    Process* found = earliest([&](const Process& each) {
      // A victim aborts too, and the line that says so names no rank.
      const bool is_abort = each.symptom.message.ends_with("Aborted") ||
                            each.symptom.message.starts_with("terminate called");
      return has_own_error(each) && each.symptom.is_explicit &&
             (each.rank || !is_abort || !has_victims);
    });
    if (found == nullptr) {
      found = earliest([&](const Process& each) {
        return has_own_error(each) && !each.symptom.is_explicit && (each.rank || !has_victims);
      });
      if (found != nullptr && job_.launchers.stop) return false;
      if (found != nullptr && job_.launchers.deaths.empty())
        blame_.unknowns.emplace_back(
            "whether this is a failure at all: the line only sounds like an error");
    }
    return blame_end(found);
  }

  bool unranked_death() {
    const bool has_victims = earliest(is_victim) != nullptr;
    for (const Death& death : job_.launchers.deaths) {
      // Victims exit with a code, or abort. Lightning kills itself when a rank has failed.
      const bool is_victims_way =
          !death.signal || death.signal == SIGABRT || death.launcher == "the shell";
      if (!is_failure(death) || (has_victims && is_victims_way) || job_.launchers.stop) continue;
      unranked_ = {.death = death};
      return blame_end(&unranked_);
    }
    return false;
  }

  // All but a few ranks have lost a peer, or waited for one, and those few say nothing.
  bool silence() {
    const Process* victim =
        earliest([](const Process& each) { return each.rank && is_victim(each); });
    if (victim == nullptr || victim->symptom.victim == Victim::refused) return false;
    const std::vector<Rank> silent = silent_ranks();
    if (!are_few(silent.size(), job_.world_size - silent.size())) return false;
    const bool has_waited = std::ranges::any_of(
        ranks_, [](const Process& each) { return each.symptom.victim == Victim::waited; });
    Symptom& cause = has_waited
                         ? blame_rank(silent[0], Fault::stall,
                                      "stayed silent while the others waited for it in vain")
                         : blame_rank(silent[0], Fault::early_exit,
                                      "left without an error while the others still needed it");
    cause.victim = victim->symptom.victim;
    if (silent.size() > 1)
      cause.evidence.push_back("the same goes for " +
                               rank_names({silent.begin() + 1, silent.end()}));
    blame_.unknowns.push_back(
        fmt::format("{}: it is named because it alone reports no error",
                    has_waited ? "where it was stuck" : "whether it exited or was killed"));
    return true;
  }

  bool first_victim() {
    Process* victim = earliest([](const Process& each) { return each.rank && is_victim(each); });
    if (!blame_end(victim != nullptr ? victim : earliest(is_victim))) return false;
    const std::vector<Rank> silent = silent_ranks();
    blame_.cause->evidence.push_back(
        "the evidence is thin: this looks like a victim's error, but no rank shows itself as the "
        "culprit" +
        (silent.empty() || victim == nullptr
             ? ""
             : fmt::format("; there is no error from {}", rank_names(silent))));
    blame_.unknowns.emplace_back(
        "the culprit: it may be the network, or a process whose output is not here");
    return true;
  }

  bool interrupted() {
    if (std::ranges::none_of(job_.processes, &Process::was_interrupted)) return false;
    blame_rank(std::nullopt, Fault::interrupt, "the job was stopped by a signal");
    return true;
  }

  // The cause is the way in which this process has ended. False if there is none.
  bool blame_end(Process* process) {
    if (process == nullptr) return false;
    culprit_ = process;
    Symptom& cause = blame_.cause.emplace(process->symptom);
    cause.rank = process->rank;
    cause.fault = Fault::exit;
    if (const Death* death = death_of(*process)) add_death(*death, cause);
    if (cause.out_of_memory) cause.fault = Fault::oom;
    if (cause.is_explicit && !cause.rank_signal && cause.message.starts_with("Fatal Python error"))
      cause.fault = Fault::signal;
    return true;
  }

  const Death* death_of(const Process& process) const {
    if (process.death) return is_failure(*process.death) ? &*process.death : nullptr;
    const std::vector<Death>& others = job_.launchers.deaths;
    return job_.rank_count == 0 && others.size() == 1 && is_failure(others[0]) ? others.data()
                                                                               : nullptr;
  }

  void add_death(const Death& death, Symptom& cause) {
    const std::string end = how_it_ended(death);
    blame_.exit_code = death.exit_code;
    blame_.host = as_line(death.host);
    cause.rank_signal = death.signal;
    if (death.signal) cause.fault = Fault::signal;
    if (death.out_of_memory || (death.signal == SIGKILL && job_.launchers.oom_kill != nullptr)) {
      cause.out_of_memory = true;
      cause.message = "killed by the kernel for lack of memory";
      cause.evidence.emplace_back("Slurm has counted a kill for lack of memory");
    } else if (cause.message.empty()) {
      cause.message = end;
      if (death.signal == SIGKILL)
        blame_.unknowns.emplace_back(
            "who sent SIGKILL: most often it is the kernel, for lack of memory");
    } else if (death.signal || !cause.is_explicit) {
      cause.message = as_message(end + ": " + cause.message);
    }
    cause.evidence.push_back(cause.message.starts_with(end)
                                 ? fmt::format("{} has reported this", death.launcher)
                                 : fmt::format("{} has reported that it {}{}", death.launcher,
                                               death.signal ? "was " : "", end));
    if (culprit_ == matched_)
      cause.evidence.emplace_back(
          "the error has no prefix, and is taken to be from the rank that failed first");
  }

  Symptom& blame_rank(std::optional<Rank> rank, Fault fault, const std::string& message) {
    const auto found = std::ranges::find(ranks_, rank, &Process::rank);
    culprit_ = found == ranks_.end() ? nullptr : &*found;
    Symptom& cause = blame_.cause.emplace();
    cause.message = as_message(message);
    cause.is_explicit = true;
    cause.rank = rank;
    cause.fault = fault;
    return cause;
  }

  bool blame_stop(const OutsideStop& stop) {
    blame_rank(stop.rank, stop.fault, stop.message);
    blame_.host = as_line(stop.host);
    return true;
  }

  std::span<const Process> unranked() const {
    return std::span{job_.processes}.subspan(job_.rank_count);
  }

  // The output of a single rank, with no launcher's, may be just one file of many.
  std::vector<Rank> unseen_ranks() const {
    std::set<Rank> unseen;
    for (const Process& each : job_.processes) {
      for (const Collective& collective : each.symptom.collectives)
        unseen.insert(collective.missing.begin(), collective.missing.end());
    }
    for (Rank rank = 0; rank < job_.world_size && (job_.has_launcher || job_.rank_count > 1);
         ++rank)
      unseen.insert(rank);
    for (const Process& each : ranks_) unseen.erase(*each.rank);
    return {unseen.begin(), unseen.end()};
  }

  std::vector<Rank> silent_ranks() const {
    std::vector<Rank> silent = unseen_ranks();
    for (const Process& each : ranks_) {
      if (each.symptom.message.empty() && !has_died(each)) silent.push_back(*each.rank);
    }
    std::ranges::sort(silent);
    return silent;
  }

  Job job_;
  std::span<Process> ranks_;
  Blame blame_;
  bool is_firm_ = false;
  const Process* culprit_ = nullptr;
  const Process* matched_ = nullptr;  // It has been given an error that names no rank.
  Process unranked_;                  // Stands for a death of no known rank.
};

bool has_failed_again(const Blame& whole, const Blame& later) {
  return whole.cause && std::ranges::any_of(later.ranks, [&](const RankEnd& each) {
           return each.rank == whole.cause->rank && each.is_victim;
         });
}

}  // namespace

Blame find_blame(const Excerpt& excerpt, const VictimTest& victims) {
  const auto restarted = std::ranges::find_if(
      excerpt.files(), [](const Excerpt::File& file) { return file.restarted_at != 0; });
  if (restarted == excerpt.files().end()) return Judge{read_job(excerpt, victims, false)}.judge();

  // Ranks that die also write what they have buffered, which looks like a restart. So the earlier
  // lines are set aside only if the later ones have a failure of their own.
  Judge judge{read_job(excerpt, victims, true)};
  Blame later = judge.judge();
  if (judge.is_firm()) {
    later.cause->evidence.emplace_back("an earlier attempt failed too, and is left out");
    return later;
  }
  Blame whole = Judge{read_job(excerpt, victims, false)}.judge();
  if (has_failed_again(whole, later)) return later;
  whole.unknowns.emplace_back(
      "whether the job was started again and recovered: work went on after this failure");
  return whole;
}

Blame find_blame(const Excerpt& excerpt) { return find_blame(excerpt, VictimTest{{}}); }

std::string rank_name(Rank rank) { return fmt::format("rank.{}", rank); }

std::string rank_names(const std::vector<Rank>& ranks) {
  std::vector<std::string> all;
  all.reserve(ranks.size());
  for (const Rank rank : ranks) all.push_back(rank_name(rank));
  return some_names(all);
}

}  // namespace tether::diagnosis
