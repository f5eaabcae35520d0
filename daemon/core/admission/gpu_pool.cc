#include "daemon/core/admission/gpu_pool.h"

#include <algorithm>
#include <cctype>

namespace tether::core {
namespace {

bool is_uuid(const std::string& device) {
  return device.starts_with("GPU-") || device.starts_with("MIG-");
}

// Whether `device`, from the request's list, may be the same as `other`, from any list. The names
// of one list are different devices. Beyond that, a UUID may be cut short, and only the driver
// knows which number goes with it.
bool may_be_same(const std::string& device, const std::string& other,
                 const GpuPool::Request& request) {
  if (device == other) return true;
  if (!is_uuid(device) && !is_uuid(other)) return false;
  const auto is_alike = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  const auto [mine, theirs] = std::ranges::mismatch(device, other, is_alike);
  return (is_uuid(device) != is_uuid(other) || mine == device.end() || theirs == other.end()) &&
         std::ranges::count(request.from, other) == 0;
}

GroupId lender_of(const GpuPool::Request& request) {
  return request.lenders.empty() ? GroupId{} : request.lenders.front();
}

template <typename Test>
std::optional<GpuPool::Devices> first_devices(const GpuPool::Request& request, Test is_fit) {
  GpuPool::Devices found;
  for (const std::string& device : request.from) {
    if (found.size() < request.count && is_fit(device)) found.push_back(device);
  }
  return found.size() == request.count ? std::optional{std::move(found)} : std::nullopt;
}

}  // namespace

bool GpuPool::is_free(const std::string& device, const Request& request) const {
  const auto has_it = [&](const auto& holder) {
    return std::ranges::any_of(
        holder.second, [&](const auto& other) { return may_be_same(device, other, request); });
  };
  return std::ranges::none_of(held_by_unkillable_, has_it) &&
         std::ranges::none_of(held_, [&](const auto& holder) {
           return has_it(holder) && std::ranges::count(request.lenders, holder.first) == 0;
         });
}

bool GpuPool::is_kept_from(PlaceInLine place, const std::string& device,
                           const Request& request) const {
  return std::ranges::any_of(lines_, [&](const auto& line) {
    return line.first.first == lender_of(request) && *line.second.begin() < place &&
           may_be_same(device, line.first.second, request);
  });
}

std::optional<GpuPool::Devices> GpuPool::find_free(const Request& request) const {
  return first_devices(request, [&](const auto& device) { return is_free(device, request); });
}

void GpuPool::take(GroupId group, const Devices& devices) {
  for (const std::string& device : devices) held_[group].push_back(device);
}

void GpuPool::start_waiting(PlaceInLine place, Request request) {
  for (const std::string& device : request.from) lines_[{lender_of(request), device}].insert(place);
  requests_[place] = std::move(request);
}

bool GpuPool::stop_waiting(PlaceInLine place) {
  const auto request = requests_.extract(place);
  if (!request) return false;
  for (const std::string& device : request.mapped().from) {
    const auto line = lines_.find({lender_of(request.mapped()), device});
    line->second.erase(place);
    if (line->second.empty()) lines_.erase(line);
  }
  return true;
}

std::vector<PlaceInLine> GpuPool::waiting() const {
  std::vector<PlaceInLine> places;
  places.reserve(requests_.size());
  for (const auto& [place, request] : requests_) places.push_back(place);
  return places;
}

std::optional<std::pair<GroupId, GpuPool::Devices>> GpuPool::find_next() const {
  std::set<PlaceInLine> firsts;
  for (const auto& [device, line] : lines_) firsts.insert(*line.begin());
  for (const PlaceInLine& place : firsts) {
    const Request& request = requests_.at(place);
    auto devices = first_devices(request, [&](const std::string& device) {
      return is_free(device, request) && !is_kept_from(place, device, request);
    });
    if (devices) return std::pair{place.group, std::move(*devices)};
  }
  return std::nullopt;
}

void GpuPool::hold_for_unkillable(const AttemptKey& key, Devices devices) {
  held_by_unkillable_[key] = std::move(devices);
}

bool GpuPool::is_held_by_unkillable(const std::string& device) const {
  return std::ranges::any_of(held_by_unkillable_, [&](const auto& held) {
    return std::ranges::count(held.second, device) > 0;
  });
}

}  // namespace tether::core
