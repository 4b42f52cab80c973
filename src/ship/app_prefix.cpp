#include "ship/app_prefix.hpp"

#include "util/error.hpp"
#include "util/json.hpp"
#include "workload/ordered_json.hpp"

namespace armdyno {

AppPrefix app_prefix(const Workload& workload) {
  if (workload.shared_prefix.empty()) {
    return {};
  }
  const Json checked = parse_json(workload.shared_prefix, "the run's shared_prefix");
  if (!checked.contains("messages") || !checked["messages"].is_array()) {
    throw InputError("the run's shared_prefix is no chat request", "Repeat the run's `armdyno tune` command.");
  }
  const auto body = OrderedJson::parse(workload.shared_prefix);
  AppPrefix prefix{.body = body.dump()};
  if (checked["messages"].empty() && checked.value("tools", Json()).empty()) {
    return prefix;
  }
  for (const char* message : {"A", "0"}) {
    auto request = body;
    request["messages"].push_back({{"role", "user"}, {"content", message}});
    prefix.requests += request.dump() + "\n";
  }
  return prefix;
}

} // namespace armdyno
