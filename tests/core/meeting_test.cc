#include "daemon/core/rules/nodes/meeting.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <set>
#include <variant>

#include "daemon/core/rules/nodes/roster.h"

namespace tether::core {
namespace {

using testing::HasSubstr;

// Nodes that write to one history, and each read it at a pace of their own.
class Meeting {
 public:
  struct Guest {
    Node own;
    bool is_dead = false;
    std::size_t read = 0;
    JobKeys view{};
    bool has_called_roll = false;
    std::optional<Roster> roster{};
  };

  explicit Meeting(unsigned seed) : chance_(seed) {}

  void arrive(Node node, bool dies = false) {
    node.host = "host" + std::to_string(guests.size());
    node.replicas = 2;
    node.fewest_nodes = node.nodes;
    guests.push_back({.own = node, .is_dead = dies});
    write(guests.size() - 1);
    for (unsigned steps = chance_() % 6; steps > 0; --steps) step(chance_() % guests.size());
  }

  void settle() {
    for (int steps = 0; steps < 2000; ++steps) step(chance_() % guests.size());
  }

  std::vector<Guest> guests;

 private:
  static NodeId id_of(std::size_t guest) { return NodeId{1000 - guest}; }

  void write(std::size_t guest) {
    const auto revision = created_.emplace(guest, history_.size() + 1).first->second;
    history_.emplace_back(id_of(guest), Arrival{guests[guest].own, revision});
  }

  void step(std::size_t index) {
    Guest& guest = guests[index];
    if (guest.is_dead || guest.roster || !guest.own.error.empty() || guest.read == history_.size())
      return;
    const auto [id, key] = history_[guest.read++];
    if (const auto* arrival = std::get_if<Arrival>(&key)) guest.view.nodes[id] = *arrival;
    if (const auto* said = std::get_if<Announcement>(&key)) guest.view.announcements[id] = *said;
    if (const auto* call = std::get_if<Decision>(&key)) guest.view.verdicts[{id, 0}] = *call;
    if (const Decision* call = call_for(guest.view, id_of(index))) {
      guest.roster = as_seen_by(*call->verdict.next, id_of(index));
      guest.own.convener = call->convener;
      return write(index);
    }
    const NodeId self = id_of(index);
    if (!guest.view.nodes.contains(self) || is_under_way(guest.view, guest.own)) return;
    const std::int64_t seen = std::max(guest.own.seen, roll_call_for(guest.view, self));
    guest.own.error = shared_error(guest.view, self, guest.own);
    if (std::exchange(guest.own.seen, seen) != seen || !guest.own.error.empty()) write(index);
    if (!guest.own.error.empty() || !must_call_roll(guest.view, self, guest.own, Patience::waits))
      return;
    const auto roster = gather(guest.view, self, guest.own, Patience::waits);
    if (!std::exchange(guest.has_called_roll, true) || !guest.own.error.empty()) {
      history_.emplace_back(self, Announcement{.roll_call = guest.view.nodes.at(self).revision,
                                               .error = guest.own.error,
                                               .seen = guest.own.seen});
    }
    if (!roster || guest.view.latest_verdict() != latest_verdict_) return;
    latest_verdict_ = static_cast<std::int64_t>(history_.size()) + 1;
    history_.emplace_back(
        id_of(index), Decision{id_of(index), {.restarts = true, .next = roster}, latest_verdict_});
  }

  std::mt19937 chance_;
  std::vector<std::pair<NodeId, std::variant<Arrival, Announcement, Decision>>> history_;
  std::int64_t latest_verdict_ = 0;
  std::map<std::size_t, std::int64_t> created_;
};

constexpr unsigned kSeeds = 200;

TEST(Gathering, TheLivingAgreeOnOneRosterWhateverTheDeadHaveLeft) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    Meeting meeting{seed};
    meeting.arrive({.version = "old", .nodes = 9, .node_rank = 0}, true);
    meeting.arrive({.nodes = 4, .node_rank = 2}, true);
    for (const auto rank : {std::optional<std::uint32_t>{}, {2}, {0}, {}})
      meeting.arrive({.nodes = 4, .node_rank = rank});
    meeting.settle();

    const std::vector<std::uint32_t> expected{1, 2, 0, 3};
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const std::optional<Roster>& roster = meeting.guests[2 + i].roster;
      ASSERT_TRUE(roster) << "seed " << seed << ": " << meeting.guests[2 + i].own.error;
      EXPECT_EQ(roster->node_rank, expected[i]);
      EXPECT_EQ(roster->self().first_rank, 2 * expected[i]);
      EXPECT_EQ(roster->world_size, 8U);
      EXPECT_EQ(roster->master_address, "host4");
    }
  }
}

TEST(Gathering, OneRosterIsMadeHoweverManySparesComeAtOnce) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    Meeting meeting{seed};
    for (int i = 0; i < 5; ++i) meeting.arrive({.nodes = 2, .may_be_spare = true});
    meeting.settle();
    std::multiset<std::uint32_t> ranks;
    for (const Meeting::Guest& guest : meeting.guests) {
      ASSERT_EQ(guest.own.error, "") << "seed " << seed;
      if (guest.roster) ranks.insert(guest.roster->node_rank);
    }
    ASSERT_THAT(ranks, testing::ElementsAre(0, 1)) << "seed " << seed;
  }
}

TEST(Gathering, AllWhoHaveComeLearnOfAConflict) {
  const std::pair<Node, std::string> conflicts[] = {
      {{.version = "2", .nodes = 3}, "one version of tether"},
      {{.nodes = 4}, "node counts differ"},
      {{.nodes = 3, .node_rank = 1}, "have node rank 1"}};
  for (const auto& [last, words] : conflicts) {
    for (unsigned seed = 0; seed < kSeeds; ++seed) {
      Meeting meeting{seed};
      for (const Node& node :
           {Node{.nodes = 3, .node_rank = 0}, Node{.nodes = 3, .node_rank = 1}, last})
        meeting.arrive(node);
      meeting.settle();
      for (const Meeting::Guest& guest : meeting.guests) {
        ASSERT_FALSE(guest.roster) << "seed " << seed;
        ASSERT_THAT(guest.own.error, HasSubstr(words)) << "seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace tether::core
