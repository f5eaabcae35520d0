#include "daemon/core/core.h"

#include "daemon/core/router.h"

namespace tether::core {

Core::Core(Settings settings) : router_(std::make_unique<Router>(std::move(settings))) {}

Core::~Core() = default;

Step Core::step(Event event, Now now) { return router_->step(std::move(event), now); }

bool Core::has_changes() const { return router_->has_changes(); }

Changes Core::take_changes() { return router_->take_changes(); }

std::optional<Time> Core::next_deadline() const { return router_->next_deadline(); }

const Group* Core::find(GroupId id) const { return router_->groups_.find(id); }

const Group* Core::find(const Target& target) const { return router_->groups_.find(target); }

const std::map<GroupId, Group>& Core::groups() const { return router_->groups_.all(); }

std::size_t Core::live_groups() const { return router_->lifecycle_.live_groups(); }

bool Core::is_port_taken(int port) const { return router_->lifecycle_.is_port_taken(port); }

const Member* Core::find(MemberId id) const { return router_->members_.find(id); }

const Member* Core::find_member(const std::string& request_id) const {
  return router_->members_.find_request(request_id);
}

std::size_t Core::members() const { return router_->members_.all().size(); }

const Group* Core::group_of(ResourceId id) const { return router_->resources_.group_of(id); }

const LockTable& Core::locks() const { return router_->members_.locks(); }

const std::map<std::string, Queue>& Core::queues() const { return router_->admission_.queues(); }

const Settings& Core::settings() const { return router_->context_.settings(); }

}  // namespace tether::core
