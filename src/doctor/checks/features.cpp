#include "doctor/checks/app.hpp"
#include "doctor/checks/fixes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace armdyno::doctor {
namespace {

using Family = std::vector<const Variant*>;

Features minus(Features features, const Features& others) {
  std::erase_if(features, [&](const std::string& name) { return others.contains(name); });
  return features;
}

Features features_of(const DeviceFacts& device) {
  return {device.features.begin(), device.features.end()};
}

// Those whose absence costs speed. Phones' 128-bit SVE selects no faster repack kernel, and SME serves only KleidiAI.
Features worth_using(const std::string& arch, const DeviceFacts* device) {
  Features features = arch == "arm64" ? Features{"dotprod", "fp16", "i8mm"} : Features{"avx2"};
  std::erase_if(features, [&](const std::string& name) {
    return device != nullptr ? !device->has(name) : name == "fp16" || name == "i8mm";
  });
  return features;
}

// With no extension named, -march=armv8.2-a still allows Armv8.1's atomics, which a Cortex-A53 or A73 lacks.
Features demands(const Variant& variant) {
  const bool is_newer = variant.arch_flag.contains("=armv8.") && !variant.arch_flag.contains("=armv8.0");
  return variant.required->empty() && is_newer ? Features{"Armv8.1"} : *variant.required;
}

Features lacking(const Variant& variant, const DeviceFacts* device) {
  if (device == nullptr) {
    return {};
  }
  const auto missing = minus(demands(variant), features_of(*device));
  return device->has("fp16") || device->has("dotprod") ? minus(missing, {"Armv8.1"}) : missing;
}

std::string describe(const Variant& variant) {
  const auto* repack = !variant.repack   ? " (whether repack is on cannot be seen)"
                       : *variant.repack ? ", with repack"
                                         : ", but repack is switched off";
  return fmt::format("{}{} uses {}{}{}", variant.name, variant.arch_flag.empty() ? "" : " (" + variant.arch_flag + ")",
                     list_features(*variant.required), repack,
                     !variant.kleidiai            ? ""
                     : variant.dispatched.empty() ? ", with KleidiAI"
                                                  : ", with KleidiAI for " + list_features(variant.dispatched));
}

// The worst verdict over the families.
template <typename Judge> Check judge_families(const std::string& id, const App& app, const Judge& judge) {
  std::map<std::string, Family> families;
  for (const auto& variant : app.variants) {
    if (!variant.required) {
      return unknown(id, fmt::format("{} is compiled with {}, which leaves the instructions to the compiler. Name the "
                                     "built library to see them.",
                                     variant.name, variant.arch_flag));
    }
    families[variant.family].push_back(&variant);
  }
  Checks checks;
  for (const auto& [name, family] : families) {
    checks.push_back(judge(family));
  }
  return std::ranges::min(checks, worse);
}

Check unused_features(const std::string& arch, const Features& unused, const Variant& variant, std::string evidence,
                      std::string fix) {
  const auto finding = [&](Severity severity, Cost cost) {
    return found("cpu-features", severity, std::move(evidence), std::move(cost), std::move(fix));
  };
  if (arch != "arm64") {
    return finding(Severity::error, unmeasured("matrix products take the generic path"));
  }
  if (minus(unused, variant.dispatched).empty() ||
      (unused.contains("dotprod") && variant.dispatched.contains("dotprod"))) {
    return finding(Severity::minor, unmeasured("only Q4_0 and Q8_0 weights gain from them, through KleidiAI"));
  }
  if (unused.contains("dotprod")) {
    return finding(Severity::error, published("2.5x in prefill on a Pixel 4; with KleidiAI added too, 3.7x in prefill "
                                              "and 2.4x in decode on a Galaxy A16"));
  }
  if (unused.contains("i8mm")) {
    return finding(Severity::warning, published("1.2x in prefill and none in decode, on Q1_0 weights"));
  }
  return finding(
      Severity::minor,
      unmeasured(
          "F16 weights and attention at half the vector width; none in versions of ggml that widen them to F32"));
}

} // namespace

Check judge_features(const App& app, const DeviceFacts* device) {
  const auto wanted = worth_using(app.arch, device);
  return judge_families("cpu-features", app, [&](const Family& family) {
    // The variant that a sound loader would pick.
    const Variant& best = *std::ranges::max(family, {}, [&](const Variant* variant) {
      return std::tuple(lacking(*variant, device).empty(), wanted.size() - minus(wanted, *variant->required).size(),
                        variant->required->size());
    });
    const auto evidence =
        describe(best) + (family.size() > 1 ? fmt::format(", the best of {} variants", family.size()) : "");
    const auto unused = minus(best.gains_from_fp16 ? wanted : minus(wanted, {"fp16"}), *best.required);
    Checks findings;
    if (!unused.empty()) {
      const auto why = device != nullptr ? fmt::format("{} also has {}", device->name, list_features(unused))
                                         : fmt::format("nearly every recent CPU has {}", list_features(unused));
      findings.push_back(
          unused_features(app.arch, unused, best, evidence + "; " + why,
                          fix_features(app.arch, device != nullptr ? wanted : Features{"dotprod", "fp16"})));
    }
    // Repack takes dotprod or AVX2, so a CPU with neither loses nothing.
    if (best.repack == false && (wanted.contains("dotprod") || wanted.contains("avx2"))) {
      findings.push_back(found("cpu-features", Severity::warning, evidence,
                               published("1.8x to 1.9x in prefill and none in decode, on a Pixel 9"),
                               fix_repack(best.macro_prefix)));
    }
    if (findings.size() == 2) {
      findings[1].evidence = findings[0].evidence;
      findings[0].fix = findings[1].fix = findings[0].fix + "\n" + findings[1].fix;
    }
    if (!findings.empty()) {
      return std::ranges::min(findings, worse);
    }
    const auto spare =
        minus(device != nullptr ? minus(features_of(*device), {"sve2", "sme2", "bf16"}) : Features{}, *best.required);
    const auto left = minus(spare, best.dispatched);
    return ruled_out("cpu-features", evidence + (left.empty() ? "" : "; unused, but optional: " + list_features(left)));
  });
}

Check judge_illegal_instructions(const App& app, const DeviceFacts* device) {
  const std::string id = "illegal-instructions";
  return judge_families(id, app, [&](const Family& family) {
    const Variant& safest = *std::ranges::min(family, {}, [&](const Variant* variant) {
      return std::pair(lacking(*variant, device).size(), demands(*variant).size());
    });
    if (const auto missing = lacking(safest, device); !missing.empty()) {
      return found(id, Severity::error,
                   fmt::format("{} uses {} with no fallback, and {} lacks that", safest.name, list_features(missing),
                               device->name),
                   fatal("it cannot run there: expect a crash with SIGILL"),
                   fix_features(app.arch, features_of(*device)));
    }
    if (device == nullptr && !demands(safest).empty()) {
      return unknown(id, fmt::format("{} would crash a CPU without {}. Attach a phone to check it.", safest.name,
                                     list_features(demands(safest))));
    }
    return ruled_out(id, fmt::format("{} runs on {}{}", safest.name,
                                     device != nullptr ? device->name : "any " + app.arch + " CPU",
                                     family.size() > 1 ? ", so the app has a variant to fall back on" : ""));
  });
}

} // namespace armdyno::doctor
