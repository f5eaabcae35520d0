#include "daemon/helpers/profile/lead.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace tether::profile {
namespace {

// The others must wait for this much more of the time than a straggler does,
constexpr double kLeastLead = 0.10;
// and for this much more once so many standard errors are taken off.
constexpr double kLeastSureLead = 0.05;
constexpr double kErrors = 3;
// Leaving out the time without a CPU, they must also need this much less time for their work.
constexpr double kLeastExtraWork = 0.15;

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

// Whether the rank's lead comes from its work, and not from a lack of CPUs.
bool has_more_work(const Shares& slow, const Shares& usual, double lead) {
  const Difference extra = difference(slow.own_work, usual.own_work);
  // This is what the extra work would come to if it explained all of the lead.
  const double expected = lead / (1 - mean_of(slow.waiting));
  return extra.at_least > 0 &&
         extra.mean >= mean_of(slow.own_work) * std::max(kLeastExtraWork, expected / 2);
}

}  // namespace

std::vector<Lead> find_leads(std::vector<Shares> all, std::vector<std::string>& notes) {
  if (all.size() < 2) {
    notes.emplace_back("There are too few samples to compare the ranks. Sample for longer.");
    return {};
  }
  std::ranges::stable_sort(all, {}, [](const Shares& shares) { return mean_of(shares.waiting); });
  if (mean_of(all.back().waiting) == 0) notes.emplace_back("No rank waited for another.");
  // The ranks that wait less than the middle one are compared with it.
  const std::size_t middle = all.size() / 2;
  const Shares& usual = all[middle];
  std::vector<Lead> leads;
  for (const Shares& slow : std::span{all}.first(middle)) {
    const Difference lead = difference(usual.waiting, slow.waiting);
    if (lead.mean < kLeastLead) break;
    if (lead.at_least < kLeastSureLead) {
      notes.push_back(fmt::format(
          "{} waits less than the others, but that may be chance. Sample for longer to tell.",
          slow.name));
    } else if (!has_more_work(slow, usual, lead.mean)) {
      notes.push_back(fmt::format(
          "{} waits less than the others, but has no more work: it had no CPU for {:.0f} % of the "
          "time.",
          slow.name, 100 * slow.starved));
    } else {
      leads.push_back({slow.index, usual.index, lead.mean});
    }
  }
  return leads;
}

std::string also_slow_note(const std::string& name, const Lead& lead, const std::string& place) {
  return fmt::format("{} is slow too, by {:.0f} % of the time: {}", name, 100 * lead.share, place);
}

}  // namespace tether::profile
