#include "daemon/core/sightings.h"

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "common/text.h"

namespace tether::core {
namespace {

constexpr std::size_t kMostSentences = 5;
constexpr std::size_t kMostInSentence = 4;
constexpr std::string_view kSightingMark = "\tsighting ";

using Sighted = std::vector<const Sighting*>;

// The one task that has no like, if all the others have.
Sighted loner(const Sighted& crowd, std::string Place::*key) {
  std::map<std::string_view, Sighted> alike;
  for (const Sighting* one : crowd) alike[one->place.*key].push_back(one);
  Sighted alone;
  for (const auto& [ignored, same] : alike) {
    if (same.size() == 1) alone.push_back(same[0]);
  }
  return alone.size() == 1 && crowd.size() > 2 ? alone : Sighted{};
}

bool all_alike(const Sighted& crowd) {
  return std::ranges::all_of(
      crowd, [&](const Sighting* one) { return one->place.key == crowd[0]->place.key; });
}

// Those that hold up the others.
Sighted odd_ones(const Sighted& crowd) {
  if (crowd.size() < 2) return {};
  Waiting fewest = Waiting::collective;
  Waiting most = Waiting::stopped;
  for (const Sighting* one : crowd) {
    fewest = std::min(fewest, one->place.waiting);
    most = std::max(most, one->place.waiting);
  }
  if (fewest != most) {
    Sighted awaited;
    std::ranges::copy_if(crowd, std::back_inserter(awaited), [&](const Sighting* one) {
      return fewest == Waiting::stopped ? one->place.waiting == fewest : one->place.waiting != most;
    });
    if (awaited.size() == 1) return awaited;
    // Many may wait in a way that we do not know, for one that hangs on a socket.
    const bool is_sure = most == Waiting::collective || fewest == Waiting::stopped;
    const Sighted alone = loner(is_sure ? awaited : crowd, &Place::key);
    return alone.empty() ? awaited : alone;
  }
  if (!all_alike(crowd)) return loner(crowd, &Place::key);
  // The work may be on another thread, or in a helper. But the threads that serve a collective
  // differ by rank, and so do tasks of which one has an extra thread.
  const bool are_comparable =
      most != Waiting::collective && std::ranges::all_of(crowd, [&](const Sighting* one) {
        return one->place.threads != 0 && one->place.threads == crowd[0]->place.threads;
      });
  return are_comparable ? loner(crowd, &Place::full_key) : Sighted{};
}

// Replicas are compared with each other first: a database beside them is unlike them all.
Sighted find_odd(const std::vector<Sighting>& tasks) {
  std::map<std::string, Sighted> families;
  Sighted everyone;
  for (const Sighting& one : tasks) {
    if (!one.place.is_known) continue;
    everyone.push_back(&one);
    families[one.task.substr(0, one.task.rfind('.'))].push_back(&one);
  }
  Sighted odd;
  for (const auto& [name, family] : families)
    std::ranges::copy(odd_ones(family), std::back_inserter(odd));
  const bool are_together = std::ranges::any_of(families, [&](const auto& family) {
    return family.second.size() > 1 && family.second[0]->place.waiting == Waiting::collective;
  });
  // Replicas in a collective wait for each other, not for a task outside.
  return odd.empty() && families.size() > 1 && !are_together ? odd_ones(everyone) : odd;
}

std::string sentence(const std::vector<Sighting>& sightings,
                     const std::vector<std::size_t>& crowd) {
  std::string text;
  const std::size_t named = crowd.size() > kMostInSentence ? kMostInSentence - 1 : crowd.size();
  for (std::size_t i = 0; i < named; ++i) text += (i > 0 ? ", " : "") + sightings[crowd[i]].task;
  if (named < crowd.size()) text += " and " + std::to_string(crowd.size() - named) + " more";
  text += (crowd.size() == 1 ? " is in " : " are in ") + sightings[crowd[0]].place.summary;
  return common::printable(common::shorten(text, 280));
}

}  // namespace

Comparison compare(const std::vector<Sighting>& sightings) {
  const Sighted odd = find_odd(sightings);
  const std::set<const Sighting*> odd_set{odd.begin(), odd.end()};

  Comparison comparison;
  std::vector<Comparison::Crowd>& crowds = comparison.crowds;
  std::map<std::pair<bool, std::string_view>, std::size_t> numbers;
  for (std::size_t i = 0; i < sightings.size(); ++i) {
    const bool is_odd = odd_set.contains(&sightings[i]);
    const auto [entry, is_new] =
        numbers.try_emplace({is_odd, sightings[i].place.key}, crowds.size());
    if (is_new) crowds.push_back({.odd = is_odd});
    crowds[entry->second].members.push_back(i);
  }
  std::stable_partition(crowds.begin(), crowds.end(), [](const auto& crowd) { return crowd.odd; });

  if (odd.size() == 1) comparison.odd_task = odd[0]->task;
  if (sightings.size() == 1) comparison.odd_task = sightings[0].task;
  for (std::size_t i = 0; i < std::min(crowds.size(), kMostSentences); ++i) {
    comparison.evidence.push_back(sentence(sightings, crowds[i].members));
  }
  return comparison;
}

std::string to_line(const Sighting& sighting) {
  const Place& place = sighting.place;
  const std::hash<std::string> hash;
  std::ostringstream line;
  line << kSightingMark << static_cast<int>(place.waiting) << ' ' << place.is_known << ' '
       << hash(place.key) << ' ' << hash(place.full_key) << ' ' << place.threads << ' '
       << sighting.task << '\t' << common::shorten(common::printable(place.summary), 250);
  return line.str();
}

std::optional<Sighting> sighting_in(const std::string& line) {
  if (!line.starts_with(kSightingMark)) return std::nullopt;
  Sighting sighting;
  Place& place = sighting.place;
  std::istringstream fields{line.substr(kSightingMark.size())};
  int waiting = 0;
  fields >> waiting >> place.is_known >> place.key >> place.full_key >> place.threads;
  std::getline(fields.ignore(), sighting.task, '\t');
  std::getline(fields, place.summary);
  place.waiting = static_cast<Waiting>(waiting);
  return sighting;
}

}  // namespace tether::core
