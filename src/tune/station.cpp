#include "tune/station.hpp"

namespace armdyno {
namespace {

// Our own files are mostly of this type on Arm, and speed does not depend on the weights' values.
constexpr const char* k_stand_in = "Q4_0";
// Itself, a file in 8 bits, the builds, and what Android keeps free.
constexpr uint64_t k_room_in_stand_ins = 3;
constexpr uint64_t k_other_bytes = 600'000'000;

Aim aim_on(const Device& device, Aim aim, const Run& run, const DeviceResult& planned, const Contenders& contenders) {
  aim.limits = run.budget(planned);
  aim.ctx = run.ctx;
  aim.stand_in = stand_in_for(device, planned.facts, contenders.subjects, aim);
  if (const auto& script = contenders.script) {
    aim.requests = static_cast<int>(script->lines.size());
    aim.judging_requests = aim.requests - script->first_judging;
  }
  return aim;
}

} // namespace

std::optional<std::string> stand_in_for(const Device& device, const DeviceFacts& facts, const Subjects& files,
                                        const Aim& aim) {
  const auto found = files.find(k_stand_in);
  if (device.transport->is_this_machine() || aim.quick || aim.goal == Goal::memory || found == files.end() ||
      found->second.file.method != "stock") {
    return std::nullopt;
  }
  const uint64_t needed_bytes = k_room_in_stand_ins * found->second.file.bytes + k_other_bytes;
  return facts.free_storage_bytes > needed_bytes ? std::optional(k_stand_in) : std::nullopt;
}

Station::Station(const Device& device, const Run& run, const DeviceResult& planned, const Contenders& contenders,
                 const Aim& aim, const fs::path& journal_path)
    : lease(device),
      rig(device, contenders.subjects, {contenders.reference, contenders.script, planned.memory_budget_bytes}),
      journal(rig, journal_path), lab(journal, planned.facts, contenders.subjects, run.workload, 1),
      tuner(lab, aim_on(device, aim, run, planned, contenders)) {}

} // namespace armdyno
