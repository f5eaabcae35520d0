#include "client/cli/output/profile_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "client/cli/output/table.h"
#include "common/ranks.h"
#include "common/text.h"

namespace tether::cli {
namespace {

// A place is not shown for less of the time than this, which may be one stray sample.
constexpr double kLeastShownShare = 0.03;

std::string commonest_place(const RankProfile& rank, bool waiting) {
  const auto place = std::ranges::find(rank.places, waiting, &ProfilePlace::waiting);
  return place == rank.places.end() || place->share < kLeastShownShare ? "-" : place->summary;
}

}  // namespace

std::string percent(double share) { return fmt::format("{:.0f} %", 100 * share); }

std::string profile_headline(const Profile& profile) {
  if (const std::optional<Straggler>& slow = profile.straggler) {
    return fmt::format("{} holds the others back {} of the time: {}",
                       common::rank_label(slow->task, slow->rank), percent(slow->share),
                       slow->summary);
  }
  return profile.ranks.size() == 1 ? "There is one rank, and none to compare it with."
                                   : "No rank was found to hold the others back.";
}

std::string profile_text(const Profile& profile, std::optional<std::size_t> width) {
  Table table;
  table.add({"RANK", "WORKING", "WAITING", "WORKS MOST IN", "WAITS MOST IN"});
  for (const RankProfile& rank : profile.ranks) {
    table.add({common::rank_label(rank.task, rank.rank),
               fmt::format("{:>7}", percent(rank.working)),
               fmt::format("{:>7}", percent(rank.waiting)), commonest_place(rank, false),
               commonest_place(rank, true)});
  }
  std::string text = common::printable(profile_headline(profile)) + "\n\n" + table.render(width);
  if (!profile.notes.empty()) text += "\n";
  for (const std::string& note : profile.notes) text += common::printable(note) + "\n";
  return text;
}

}  // namespace tether::cli
