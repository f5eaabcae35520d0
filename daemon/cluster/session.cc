// Below a job's folder, each node has the key node/ID, a node that has made an announcement has
// public/ID, and each attempt has verdict/CONVENER/ATTEMPT.

#include "daemon/cluster/session.h"

#include <fmt/format.h>

#include "daemon/runtime/loop/log.h"
#include "daemon/store/codec.h"

namespace tether::cluster {

using core::EtcdNews;

Session::Session(runtime::Loop& loop, core::GroupId group, const core::EtcdRequest::Open& open,
                 std::function<void(EtcdNews)> on_news, runtime::Action on_written)
    : group_(group),
      node_(open.node),
      folder_("/tether/" + open.rendezvous.job),
      on_news_(std::move(on_news)),
      presence_(loop, open.rendezvous, open.node, folder_, open.is_on_roster,
                callbacks(std::move(on_written))) {}

Presence::Callbacks Session::callbacks(runtime::Action on_written) {
  return {.on_address =
              [this](std::string address) {
                on_news_({group_, EtcdNews::Address{std::move(address)}});
              },
          .on_changes =
              [this](const std::vector<Change>& changes, std::int64_t listed_at,
                     core::Hearing hearing) {
                is_failing_ = false;
                EtcdNews::Keys keys = read(changes, listed_at);
                keys.hearing = hearing;
                on_news_({group_, std::move(keys)});
              },
          .on_renewed =
              [this](core::Time at) {
                is_failing_ = false;
                on_news_({group_, EtcdNews::Renewed{at}});
              },
          .on_lapsed =
              [this] {
                on_news_({group_, EtcdNews::LeaseEnded{}});
              },
          .on_error =
              [this](const EtcdError& error) {
                if (!std::exchange(is_failing_, true)) {
                  runtime::log(runtime::LogLevel::warning, std::string{"etcd at "} + error.what());
                }
                on_news_({group_, EtcdNews::Error{error.what(), error.is_lasting()}});
              },
          .on_written = std::move(on_written)};
}

void Session::publish(const core::EtcdRequest::Publish& request) {
  if (request.node.convener != core::NodeId{}) presence_.note_on_roster();
  presence_.publish(fmt::format("{}/node/{}", folder_, number(node_)), store::encode(request.node));
  if (!request.announcement) return;
  presence_.publish(fmt::format("{}/{}{}", folder_, Presence::kFirstPublicName, number(node_)),
                    store::encode(*request.announcement));
}

void Session::propose(const core::EtcdRequest::Propose& proposal) {
  presence_.propose({.key = fmt::format("{}/verdict/{}/{}", folder_, number(proposal.convener),
                                        proposal.verdict.attempt),
                     .value = store::encode(proposal.verdict),
                     .folder = proposal.latest_verdict ? folder_ + "/verdict" : "",
                     .revision = proposal.latest_verdict.value_or(0)});
}

EtcdNews::Keys Session::read(const std::vector<Change>& changes, std::int64_t listed_at) const {
  const std::string nodes = folder_ + "/node/";
  const std::string announcements = folder_ + "/" + Presence::kFirstPublicName;
  const std::string verdicts = folder_ + "/verdict/";
  EtcdNews::Keys keys{.listed_at = listed_at};
  for (const Change& change : changes) {
    const auto id_after = [&](const std::string& prefix) {
      return core::NodeId{std::strtoull(&change.key[prefix.size()], nullptr, 10)};
    };
    if (change.key.starts_with(nodes)) {
      keys.nodes.push_back({id_after(nodes), std::nullopt, change.created, change.modified});
      if (!change.value) continue;
      // A value that cannot be read is taken for that of another version of tether.
      keys.nodes.back().node = store::decode<core::Node>(*change.value)
                                   .value_or(core::Node{.version = "another", .host = "a node"});
    } else if (change.key.starts_with(announcements)) {
      keys.announcements.push_back(
          {id_after(announcements),
           change.value ? store::decode<core::Announcement>(*change.value) : std::nullopt});
    } else if (change.key.starts_with(verdicts) && change.value) {
      if (auto verdict = store::decode<core::Verdict>(*change.value)) {
        keys.verdicts.push_back({id_after(verdicts), std::move(*verdict), change.modified});
      }
    }
  }
  return keys;
}

}  // namespace tether::cluster
