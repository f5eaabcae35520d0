#include "daemon/helpers/profile/straggler.h"

#include <algorithm>

#include "daemon/helpers/profile/waiting.h"

namespace tether::profile {
namespace {

constexpr std::size_t kFewestSamples = kStretches;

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

Shares shares_of(const Rank& rank, Span span) {
  Shares shares{.name = rank.name, .starved = starved_share(rank)};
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

// In the time that the family has in common. A rank that was there for only a short while is taken
// out of the family. Empty if there are too few samples.
std::vector<Shares> comparable_shares(Family& family) {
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
  for (const Rank* rank : family) {
    all.push_back(shares_of(*rank, common));
    all.back().index = all.size() - 1;
  }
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

void judge_family(Family family, const StackTable& table, Verdict& verdict) {
  for (const Lead& lead : find_leads(comparable_shares(family), verdict.notes)) {
    Straggler slow = with_extra_place(*family[lead.slow], *family[lead.usual], table);
    slow.share = lead.share;
    if (verdict.straggler) {
      verdict.notes.push_back(also_slow_note(slow.rank->name, lead, slow.summary));
    } else {
      verdict.straggler = std::move(slow);
    }
  }
}

}  // namespace

std::optional<Shares> shares_by_stretch(const Rank& rank) {
  if (rank.samples.size() < kFewestSamples) return std::nullopt;
  return shares_of(rank, span_of(rank));
}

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
  verdict.comparison_notes = verdict.notes.size();
  return verdict;
}

}  // namespace tether::profile
