#include "daemon/helpers/profile/straggler.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "daemon/helpers/profile/waiting.h"

namespace tether::profile {
namespace {

// Samples that are close in time are alike, so the noise is estimated from the spread among this
// many stretches of time, and not from the number of samples.
constexpr std::size_t kStretches = 20;
constexpr std::size_t kFewestSamples = kStretches;

// The others must wait for this much more of the time than a straggler does,
constexpr double kLeastLead = 0.10;
// and for this much more once so many standard errors are taken off.
constexpr double kLeastSureLead = 0.05;
constexpr double kErrors = 3;
// Leaving out the time without a CPU, they must also need this much less time for their work.
constexpr double kLeastExtraWork = 0.15;

using Series = std::array<double, kStretches>;

double mean_of(const Series& series) {
  return std::accumulate(series.begin(), series.end(), 0.0) / kStretches;
}

struct Difference {
  double mean = 0;
  double at_least = 0;  // With the margin for noise taken off.
};

Difference difference(const Series& a, const Series& b) {
  Series each{};
  std::ranges::transform(a, b, each.begin(), std::minus<>{});
  const double mean = mean_of(each);
  double squares = 0;
  for (const double value : each) squares += (value - mean) * (value - mean);
  return {mean, mean - kErrors * std::sqrt(squares / (kStretches - 1) / kStretches)};
}

bool runs_own_work(const Sample& sample) { return !sample.is_waiting && sample.state == 'R'; }

// Of the time in which the rank had work of its own to run, the part in which it had a CPU.
double cpu_ratio(const Rank& rank) {
  Clock::duration ran{};
  Clock::duration wanted{};
  for (std::size_t i = 1; i < rank.samples.size(); ++i) {
    const Sample& sample = rank.samples[i];
    if (rank.samples[i - 1].is_waiting || sample.is_waiting) continue;
    ran += sample.ran;
    wanted += sample.ran + sample.starved;
  }
  return wanted.count() > 0 ? static_cast<double>(ran.count()) / wanted.count() : 1;
}

struct Span {
  std::uint32_t begin = 0;
  std::uint32_t end = UINT32_MAX;

  std::uint32_t size() const { return end > begin ? end - begin : 0; }
};

Span span_of(const Rank& rank) {
  return {rank.samples.front().tick, rank.samples.back().tick + rank.samples.back().ticks};
}

// A rank's shares in each stretch of the time that its family has in common.
struct Shares {
  const Rank* rank = nullptr;
  Series waiting{};
  Series own_work{};  // Working, less the time without a CPU.
};

Shares shares_of(const Rank& rank, Span span) {
  Shares shares{&rank};
  Series ticks{};
  const double ratio = cpu_ratio(rank);
  for (const Sample& sample : rank.samples) {
    const std::uint32_t end = std::min(sample.tick + sample.ticks, span.end);
    const double own_work = runs_own_work(sample) ? ratio : sample.is_waiting ? 0 : 1;
    for (std::uint32_t tick = std::max(sample.tick, span.begin); tick < end; ++tick) {
      const std::size_t stretch = (tick - span.begin) * kStretches / span.size();
      ++ticks[stretch];
      shares.waiting[stretch] += sample.is_waiting ? 1 : 0;
      shares.own_work[stretch] += own_work;
    }
  }
  for (std::size_t i = 0; i < kStretches; ++i) {
    shares.waiting[i] /= std::max(ticks[i], 1.0);
    shares.own_work[i] /= std::max(ticks[i], 1.0);
  }
  return shares;
}

// The one that waits least comes first. A rank that was there for only a short while is left out.
// Empty if there are too few samples.
std::vector<Shares> comparable_shares(Family family) {
  std::uint32_t longest = 0;
  for (const Rank* rank : family) longest = std::max(longest, span_of(*rank).size());
  std::erase_if(family, [&](const Rank* rank) {
    return span_of(*rank).size() < longest / 2 || rank->samples.size() < kFewestSamples;
  });
  Span common;
  for (const Rank* rank : family) {
    common = {std::max(common.begin, span_of(*rank).begin),
              std::min(common.end, span_of(*rank).end)};
  }
  if (family.size() < 2 || common.size() < kStretches) return {};
  std::vector<Shares> all;
  for (const Rank* rank : family) all.push_back(shares_of(*rank, common));
  std::ranges::stable_sort(all, {}, [](const Shares& shares) { return mean_of(shares.waiting); });
  return all;
}

// "augment (data.py" for "augment (data.py:40)".
std::string without_line(const std::string& summary) {
  const std::size_t colon = summary.rfind(':');
  return colon != std::string::npos && colon > summary.rfind('(') ? summary.substr(0, colon)
                                                                  : summary;
}

// The function in which `slow` has the most time over `usual`, and in it the line that has.
Straggler with_extra_place(const Rank& slow, const Rank& usual, const StackTable& table) {
  std::map<std::string, PlaceShare> extra = places_of(slow, false, table);
  std::map<std::string, double> by_function;
  for (const auto& [summary, place] : extra) by_function[without_line(summary)] += place.share;
  for (const auto& [summary, place] : places_of(usual, false, table)) {
    by_function[without_line(summary)] -= place.share;
    if (extra.contains(summary)) extra[summary].share -= place.share;
  }
  const auto most = std::ranges::max_element(extra, {}, [&](const auto& entry) {
    return std::pair{by_function[without_line(entry.first)], entry.second.share};
  });
  if (most == extra.end()) return {.rank = &slow, .sample = slow.samples.data()};
  return {.rank = &slow, .summary = most->first, .sample = most->second.commonest};
}

// Whether the rank's lead comes from its work, and not from a lack of CPUs.
bool has_more_work(const Shares& slow, const Shares& usual, double lead) {
  const Difference extra = difference(slow.own_work, usual.own_work);
  // This is what the extra work would come to if it explained all of the lead.
  const double expected = lead / (1 - mean_of(slow.waiting));
  return extra.at_least > 0 &&
         extra.mean >= mean_of(slow.own_work) * std::max(kLeastExtraWork, expected / 2);
}

void judge_family(const Family& family, const StackTable& table, Verdict& verdict) {
  const std::vector<Shares> all = comparable_shares(family);
  if (all.empty()) {
    verdict.notes.emplace_back(
        "There are too few samples to compare the ranks. Sample for longer.");
    return;
  }
  if (mean_of(all.back().waiting) == 0) verdict.notes.emplace_back("No rank waited for another.");
  // The ranks that wait less than the middle one are compared with it.
  const std::size_t middle = all.size() / 2;
  const Shares& usual = all[middle];
  for (const Shares& slow : std::span{all}.first(middle)) {
    const Difference lead = difference(usual.waiting, slow.waiting);
    const std::string& name = slow.rank->name;
    if (lead.mean < kLeastLead) return;
    if (lead.at_least < kLeastSureLead) {
      verdict.notes.push_back(
          fmt::format("{} waits less than the others, but that may be chance. Sample for longer "
                      "to tell.",
                      name));
    } else if (!has_more_work(slow, usual, lead.mean)) {
      verdict.notes.push_back(fmt::format(
          "{} waits less than the others, but has no more work: it had no CPU for {:.0f} % of the "
          "time.",
          name, 100 * starved_share(*slow.rank)));
    } else if (verdict.straggler) {
      verdict.notes.push_back(
          fmt::format("{} is slow too, by {:.0f} % of the time: {}", name, 100 * lead.mean,
                      with_extra_place(*slow.rank, *usual.rank, table).summary));
    } else {
      verdict.straggler = with_extra_place(*slow.rank, *usual.rank, table);
      verdict.straggler->share = lead.mean;
    }
  }
}

}  // namespace

double starved_share(const Rank& rank) {
  return share_of(rank, runs_own_work) * (1 - cpu_ratio(rank));
}

Verdict judge(std::vector<Rank>& ranks, const StackTable& table) {
  std::vector<Family> families = families_of(ranks);
  for (const Family& family : families) mark_waiting(family, table);
  // Beside a family of ranks, the other tasks are services and the like.
  if (families.size() > 1) families.pop_back();
  Verdict verdict;
  for (const Family& family : families) {
    if (family.size() > 1) judge_family(family, table, verdict);
  }
  return verdict;
}

}  // namespace tether::profile
