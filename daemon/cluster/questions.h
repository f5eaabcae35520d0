// Carries questions from one node of a job to the others, and their answers back, as bytes. The
// methods and the callbacks run on the loop.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "daemon/cluster/etcd.h"
#include "daemon/core/model/group.h"
#include "daemon/runtime/loop/loop.h"

namespace tether::cluster {

// A question goes by the id of the lease that it and its answers are kept under.
using QuestionId = std::int64_t;

// Watches for the questions to a group that has a roster, and writes this node's answers.
class Inbox {
 public:
  struct News {
    QuestionId id = 0;
    std::optional<std::string> question;  // None: its asker has gone.
  };
  // With `is_whole_list`, these are all the questions that there are. They may be known already.
  using OnNews = std::function<void(const std::vector<News>&, bool is_whole_list)>;

  Inbox(runtime::Loop& loop, const core::Group& group, OnNews on_news);
  ~Inbox();

  // A later answer replaces an earlier one.
  void answer(QuestionId id, std::string value);

 private:
  void watch(const std::stop_token& stop);

  runtime::Loop& loop_;
  const std::string job_;
  const std::string folder_;
  const core::NodeId node_;
  const std::shared_ptr<OnNews> on_news_;
  Etcd etcd_;
  runtime::Workers writer_{1};
  std::jthread watcher_;
};

// Asks one question, which stands for as long as this lives and ten seconds more.
class Inquiry {
 public:
  struct Callbacks {
    std::function<void(core::NodeId, const std::string&)> on_answer;  // It may be repeated.
    // Why the question cannot be written, or nothing once it is. It is tried again.
    std::function<void(const std::string&)> on_error;
  };

  Inquiry(runtime::Loop& loop, const core::Group& group, std::string question, Callbacks callbacks);
  ~Inquiry();

 private:
  void ask(const std::string& key, const std::string& question, const std::stop_token& stop);
  void collect(const std::string& folder, const std::stop_token& stop);
  void tell(std::function<void(const Callbacks&)> news);

  runtime::Loop& loop_;
  const QuestionId id_;
  const std::shared_ptr<const Callbacks> callbacks_;
  Etcd etcd_;
  std::jthread asker_;
  std::jthread collector_;
};

}  // namespace tether::cluster
