// Below a job's folder, a question is the key ask/CONVENER/ID, and an answer is answer/ID/NODE.
// Both sort before the keys that every node watches for the meeting.

#include "daemon/cluster/questions.h"

#include <fmt/format.h>

#include <condition_variable>
#include <mutex>
#include <random>

namespace tether::cluster {
namespace {

constexpr core::Duration kQuestionLease = std::chrono::seconds{10};
constexpr core::Duration kPauseAfterError = std::chrono::milliseconds{500};
constexpr int kTriesToAnswer = 2;

std::string question_folder(const core::Group& group) {
  return fmt::format("/tether/{}/ask/{}", group.spec.rendezvous->job,
                     number(group.roster()->convener));
}

std::string answer_folder(const std::string& job, QuestionId id) {
  return fmt::format("/tether/{}/answer/{}", job, id);
}

std::uint64_t number_at_end(const std::string& key) {
  return std::strtoull(&key[key.rfind('/') + 1], nullptr, 10);
}

QuestionId new_question_id() {
  std::random_device source;
  return std::uniform_int_distribution<QuestionId>{1}(source);
}

void sleep_unless_stopped(core::Duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, stop, time, [] { return false; });
}

}  // namespace

Inbox::Inbox(runtime::Loop& loop, const core::Group& group, OnNews on_news)
    : loop_(loop),
      job_(group.spec.rendezvous->job),
      folder_(question_folder(group)),
      node_(group.run.node->id),
      on_news_(std::make_shared<OnNews>(std::move(on_news))),
      etcd_(*group.spec.rendezvous),
      watcher_([this](const std::stop_token& stop) { watch(stop); }) {}

Inbox::~Inbox() {
  watcher_.request_stop();
  etcd_.close();
}

void Inbox::watch(const std::stop_token& stop) {
  const auto pass_on = [this](std::vector<Change> changes, std::int64_t listed_at) {
    std::vector<News> news;
    news.reserve(changes.size());
    for (Change& change : changes)
      news.push_back({static_cast<QuestionId>(number_at_end(change.key)), std::move(change.value)});
    loop_.post([weak = std::weak_ptr{on_news_}, news = std::move(news), listed_at] {
      if (const auto on_news = weak.lock()) (*on_news)(news, listed_at != 0);
    });
  };
  while (!stop.stop_requested()) {
    try {
      etcd_.follow(folder_, pass_on);
    } catch (const EtcdError&) {
      sleep_unless_stopped(kPauseAfterError, stop);  // The group's session reports an outage.
    }
  }
}

void Inbox::answer(QuestionId id, std::string value) {
  writer_.post([this, id, value = std::move(value)] {
    for (int tries = 0; tries < kTriesToAnswer; ++tries) {
      try {
        etcd_.put(fmt::format("{}/{}", answer_folder(job_, id), number(node_)), value, id);
        return;
      } catch (const EtcdError&) {
        continue;  // If it stays so, the asker names this node.
      }
    }
  });
}

Inquiry::Inquiry(runtime::Loop& loop, const core::Group& group, std::string question,
                 Callbacks callbacks)
    : loop_(loop),
      id_(new_question_id()),
      callbacks_(std::make_shared<Callbacks>(std::move(callbacks))),
      etcd_(*group.spec.rendezvous),
      asker_([this, key = fmt::format("{}/{}", question_folder(group), id_),
              text = std::move(question)](const std::stop_token& stop) { ask(key, text, stop); }),
      collector_([this, folder = answer_folder(group.spec.rendezvous->job, id_)](
                     const std::stop_token& stop) { collect(folder, stop); }) {}

Inquiry::~Inquiry() {
  asker_.request_stop();
  collector_.request_stop();
  etcd_.close();
}

void Inquiry::ask(const std::string& key, const std::string& question,
                  const std::stop_token& stop) {
  for (bool is_written = false; !stop.stop_requested();) {
    try {
      if (is_written) {
        etcd_.keep_alive(id_);
      } else {
        etcd_.grant(id_, kQuestionLease);
        etcd_.put(key, question, id_);
        is_written = true;
      }
      tell([](const Callbacks& to) { to.on_error(""); });
      sleep_unless_stopped(kQuestionLease / 4, stop);
    } catch (const EtcdError& error) {
      if (*error.what() != '\0') tell([error](const Callbacks& to) { to.on_error(error.what()); });
      sleep_unless_stopped(kPauseAfterError, stop);
    }
  }
}

void Inquiry::collect(const std::string& folder, const std::stop_token& stop) {
  const auto pass_on = [this](std::vector<Change> changes, std::int64_t) {
    tell([changes = std::move(changes)](const Callbacks& to) {
      for (const Change& change : changes) {
        if (change.value) to.on_answer(core::NodeId{number_at_end(change.key)}, *change.value);
      }
    });
  };
  while (!stop.stop_requested()) {
    try {
      etcd_.follow(folder, pass_on);
    } catch (const EtcdError& error) {
      if (*error.what() != '\0') tell([error](const Callbacks& to) { to.on_error(error.what()); });
      sleep_unless_stopped(kPauseAfterError, stop);
    }
  }
}

void Inquiry::tell(std::function<void(const Callbacks&)> news) {
  loop_.post([weak = std::weak_ptr{callbacks_}, news = std::move(news)] {
    if (const auto callbacks = weak.lock()) news(*callbacks);
  });
}

}  // namespace tether::cluster
