#include "doctor/checks/process.hpp"

#include "doctor/checks/device.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno::doctor {
namespace {

constexpr double k_faults_that_matter_per_s = 20;
// Android compresses the cold pages of every app, so a little swap is normal.
constexpr uint64_t k_swap_that_matters_bytes = 100'000'000;
constexpr std::array k_ids_that_need_work{"threads", "idle-workers", "placement", "other-load", "frequency"};

Check judge_cpuset(const std::string& cpuset) {
  if (cpuset.empty()) {
    return unknown("cpuset", "its cpuset cannot be read");
  }
  if (!cpuset.contains("background") && !cpuset.contains("restricted")) {
    return ruled_out("cpuset", "it is in the cpuset " + cpuset);
  }
  return found("cpuset", Severity::error,
               fmt::format("it is in the cpuset {}, where Android keeps apps off the fast cores", cpuset),
               unmeasured("few and slow cores, whatever the app asks for"),
               "startForeground(ID, notification)  // generate in a foreground service, or keep the app on screen");
}

Check judge_paging(const Activity& activity, const ProcessSnapshot& last) {
  const uint64_t swapped = last.swapped_bytes.value_or(0);
  const auto evidence = fmt::format("{:.0f} major faults a second, {} resident, {}", activity.major_faults_per_s,
                                    last.resident_bytes ? format_bytes(*last.resident_bytes) : "an unknown amount",
                                    last.swapped_bytes ? format_bytes(swapped) + " in swap" : "swap unknown");
  const std::string fix =
      "armdyno tune ORIGINAL_MODEL  # picks a file that fits; or shorten the context, or close other apps";
  if (activity.major_faults_per_s >= k_faults_that_matter_per_s) {
    return found("memory", Severity::error,
                 evidence + ": it reads pages from storage or swap (as it also does while loading)",
                 unmeasured("decode goes at the speed of storage, not of memory"), fix);
  }
  if (swapped >= std::max(k_swap_that_matters_bytes, last.resident_bytes.value_or(0) / 4)) {
    return found("memory", Severity::warning, evidence, unmeasured("a stall whenever those pages are needed again"),
                 fix);
  }
  return activity.working && last.swapped_bytes
             ? ruled_out("memory", evidence)
             : unknown("memory", evidence + (activity.working ? "" : ", while idle"));
}

bool is_slow(const ModelLocation& model, const DeviceFacts& device) {
  const auto starts = [](const std::string& text, std::initializer_list<const char*> choices) {
    return std::ranges::any_of(choices, [&](const char* choice) { return text.starts_with(choice); });
  };
  // Android serves an app's own Android/data folder directly, but all other shared storage through FUSE.
  const bool own_folder =
      starts(model.path, {"/sdcard/", "/storage/emulated/"}) && model.path.contains("/Android/data/");
  if (device.android) {
    return !own_folder && starts(model.path, {"/sdcard/", "/storage/", "/mnt/"});
  }
  return starts(model.file_system, {"fuse", "nfs", "cifs", "smb", "9p", "drvfs", "vfat", "exfat"});
}

Check judge_storage(const ProcessFiles& files, const DeviceFacts& device) {
  if (files.models.empty()) {
    return unknown("storage", files.code.empty()
                                  ? "its open files cannot be seen; Android shows them only for a debuggable app"
                                  : "it has no .gguf file open or mapped");
  }
  const auto model = std::ranges::max(files.models, {}, [&](auto& each) { return is_slow(each, device); });
  const auto where = model.path + (model.file_system.empty() ? "" : " (" + model.file_system + ")");
  if (is_slow(model, device)) {
    return found("storage", Severity::warning, "the model is on shared, removable or remote storage: " + where,
                 unmeasured("slow loading, and a stall whenever an evicted page is read again"),
                 device.android
                     ? "source.copyTo(File(context.filesDir, \"model.gguf\"))  // and load that copy"
                     : fmt::format("cp {} ~/  # to a local disk, and load that copy", shell_quote(model.path)));
  }
  return device.android || !model.file_system.empty() ? ruled_out("storage", "the model is at " + where)
                                                      : unknown("storage", "cannot tell what holds " + where);
}

} // namespace

Checks judge_process(const std::vector<ProcessSnapshot>& snapshots, const ProcessFiles& files,
                     const DeviceFacts& device) {
  const auto activity = summarize(snapshots);
  const auto& last = snapshots.back();
  Checks checks = judge_conditions(last.device, device);
  if (activity.working) {
    std::ranges::move(judge_threads(activity, device), std::back_inserter(checks));
    checks.push_back(judge_clocks(activity, last.device, device));
  } else {
    for (const char* id : k_ids_that_need_work) {
      checks.push_back(unknown(id, "it was idle. Run doctor while it generates."));
    }
  }
  if (device.android) {
    checks.push_back(judge_cpuset(last.cpuset));
  }
  checks.push_back(judge_paging(activity, last));
  checks.push_back(judge_storage(files, device));
  return checks;
}

Checks unseen_process(const std::string& why) {
  Checks checks{unknown("cpuset", why), unknown("memory", why), unknown("storage", why)};
  for (const char* id : k_ids_that_need_work) {
    checks.push_back(unknown(id, why));
  }
  return checks;
}

} // namespace armdyno::doctor
