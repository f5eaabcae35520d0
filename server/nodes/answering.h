#pragma once

#include <map>
#include <memory>

#include "server/rpc/exchange.h"

namespace tether::server {

// Answers the questions that other nodes ask about this node's part of their groups.
class Answering {
 public:
  explicit Answering(const Daemon& daemon);
  ~Answering();

 private:
  class GroupInbox;

  void review(core::GroupId id, bool is_taken_over);

  const Daemon& daemon_;
  std::map<core::GroupId, std::shared_ptr<GroupInbox>> inboxes_;
  runtime::Hold etcd_requests_;
};

}  // namespace tether::server
