#include "doctor/diagnosis.hpp"

#include "doctor/checks/app.hpp"
#include "doctor/checks/device.hpp"
#include "doctor/checks/model.hpp"
#include "doctor/checks/process.hpp"
#include "doctor/checks/prompts.hpp"
#include "doctor/live/experiments.hpp"
#include "doctor/live/sampler.hpp"
#include "doctor/targets.hpp"
#include "model/source/source.hpp"
#include "util/progress.hpp"
#include "workload/prompts.hpp"
#include "workload/summary.hpp"

#include <algorithm>
#include <cmath>

namespace armdyno::doctor {
namespace {

// Checks the inquiry before any slow work, and returns the model to time, if one is wanted and given.
std::optional<fs::path> model_to_time(const Inquiry& inquiry, const std::vector<Target>& targets) {
  const auto count = [&](Target::Kind kind) { return std::ranges::count(targets, kind, &Target::kind); };
  if (inquiry.observed_tok_s && (!std::isfinite(*inquiry.observed_tok_s) || *inquiry.observed_tok_s <= 0)) {
    throw InputError("--observed must be above zero",
                     "Give the app's generation speed in tokens a second, such as 4.5.");
  }
  if (count(Target::Kind::package) > 1) {
    throw InputError("several packages were named", "Check one at a time.");
  }
  if (inquiry.prompts && count(Target::Kind::model) == 0) {
    throw InputError("--prompts needs a GGUF, whose chat template turns the requests into tokens",
                     "Name the model that the app runs, as in: armdyno doctor model.gguf --prompts requests.jsonl");
  }
  const bool has_process = inquiry.pid || count(Target::Kind::package) > 0;
  const bool needs_model =
      inquiry.observed_tok_s || (inquiry.pin_clocks && (!has_process || count(Target::Kind::model) > 0));
  if (needs_model && count(Target::Kind::model) != 1) {
    throw InputError(
        fmt::format("{} needs exactly one GGUF to time", inquiry.observed_tok_s ? "--observed" : "--pin-clocks"),
        "Name the model that the app runs, as in: armdyno doctor com.example.app model.gguf");
  }
  if (!needs_model) {
    return {};
  }
  // Our runner takes one file.
  const auto& parts = std::ranges::find(targets, Target::Kind::model, &Target::kind)->parts;
  return parts.size() > 1 ? prepare_model(parts[0]).gguf : parts[0];
}

class Examination {
public:
  explicit Examination(const Inquiry& inquiry) : m_inquiry(inquiry), m_pid(inquiry.pid) {}

  Diagnosis run() {
    const auto targets = resolve_targets(m_inquiry.targets);
    const auto gguf = model_to_time(m_inquiry, targets);
    const auto requests = m_inquiry.prompts ? read_prompts(*m_inquiry.prompts) : std::vector<Request>{};
    if (m_inquiry.device && (m_pid || !targets.empty())) {
      device();
    }
    if (targets.empty() && !m_pid) {
      check_devices();
    }
    // First, while the app is still generating.
    const auto package = std::ranges::find(targets, Target::Kind::package, &Target::kind);
    if (package != targets.end() || m_pid) {
      check_running(package != targets.end() ? package->name : "");
    }
    for (const auto& target : targets) {
      if (target.kind == Target::Kind::model) {
        check_model(target, requests);
      } else if (target.kind == Target::Kind::app) {
        check_app(target.name, target.app, device_for(target.app));
      }
    }
    experiment(gguf);
    std::ranges::stable_sort(m_diagnosis.checks, worse);
    return std::move(m_diagnosis);
  }

private:
  const Device& device() {
    if (!m_device) {
      m_device = select_device(m_inquiry.device, Purpose::inspect);
    }
    return *m_device;
  }

  const DeviceFacts& consult(const Device& device) {
    if (const auto text = armdyno::describe(device.facts); !std::ranges::contains(m_diagnosis.devices, text)) {
      m_diagnosis.devices.push_back(text);
    }
    return device.facts;
  }

  // Files need no phone, so one that was not asked for and cannot be used is no reason to stop.
  const DeviceFacts* device_for(const App& app) {
    if (app.variants.empty()) {
      return nullptr;
    }
    if (app.arch == "x86_64" && !m_inquiry.device) {
      m_local = m_local ? m_local : local_device();
      return m_local->facts.arch == app.arch ? &consult(*m_local) : nullptr;
    }
    try {
      return device().facts.arch == app.arch ? &consult(device()) : nullptr;
    } catch (const Error& error) {
      note(fmt::format("Judging without a phone: {}. {}", error.what(), error.remedy()));
      return nullptr;
    }
  }

  // A running app already holds the memory that its model needs.
  DeviceFacts without_the_app(DeviceFacts facts) const {
    if (facts.free_memory_bytes) {
      *facts.free_memory_bytes += m_app_bytes;
    }
    return facts;
  }

  void add(const std::string& subject, Checks checks) {
    for (auto& check : checks) {
      check.subject = subject;
      m_diagnosis.checks.push_back(std::move(check));
    }
  }

  void check_model(const Target& target, const std::vector<Request>& requests) {
    const auto& gguf = target.parts[0];
    const auto model = read_gguf_info(gguf);
    const auto facts = without_the_app(consult(device()));
    add(target.name, judge_model(model, facts, was_tuned_for(gguf, facts) ? ChosenBy::tune : ChosenBy::user));
    if (m_inquiry.prompts) {
      const auto summary = summarize_requests(gguf, requests);
      note(armdyno::describe(summary));
      if (summary.tools_left_out) {
        m_diagnosis.skipped.push_back(target.name + ": the requests' tools, which its chat template leaves out");
      }
      add(target.name, {judge_prompt_reuse(find_prompt_reuse(gguf, requests))});
    }
  }

  void check_app(const std::string& subject, const App& app, const DeviceFacts* facts) {
    add(subject, judge_app(app, facts));
    for (const auto& part : app.skipped) {
      m_diagnosis.skipped.push_back(fmt::format("{}: {}", subject, part));
    }
  }

  void check_device(const Device& device) {
    add(device.facts.serial, judge_device(read_state(*device.transport), consult(device)));
  }

  void check_devices() {
    for (const auto& device : select_devices({m_inquiry.device.value_or("local")}, Purpose::inspect)) {
      check_device(device);
    }
    if (m_inquiry.device) {
      return;
    }
    const auto unreachable = [&](const std::string& subject, const Error& problem) {
      add(subject, {unknown("connection", fmt::format("{}. {}", problem.what(), problem.remedy()))});
    };
    try {
      for (const auto& [serial, device, problem] : list_attachments()) {
        device ? check_device(*device) : unreachable(serial, *problem);
      }
    } catch (const SystemError& problem) {
      unreachable("phones", problem);
    }
  }

  // Of a named package, of --pid, or of both.
  void check_running(const std::string& package) {
    const auto& facts = consult(device());
    if (!package.empty() && !facts.android) {
      throw InputError(
          fmt::format("there is no file called '{}', and no phone on which to look for that package", package),
          "Check the path, or attach a phone with USB debugging on.");
    }
    m_pid = m_pid || package.empty() ? m_pid : find_process(device(), package);
    const auto subject = package.empty() ? fmt::format("process {}", *m_pid) : package;
    ProcessIdentity identity;
    if (m_pid) {
      identity = identify_process(device(), *m_pid);
      const auto snapshots = sample_process(device(), *m_pid);
      m_app_bytes = snapshots.back().resident_bytes.value_or(0);
      add(subject, judge_process(snapshots, identity.files, facts));
    } else {
      add(subject, unseen_process("the app is not running. Start it, and run doctor while it generates."));
      add(subject, judge_conditions(read_state(*device().transport), facts));
    }
    const auto& owner = package.empty() ? identity.package : package;
    const auto app = owner.empty() ? std::nullopt : pull_package(device(), owner);
    if (!app && !package.empty()) {
      throw InputError(fmt::format("there is no file called '{}', and no such package on {}", package, facts.name),
                       "See the installed apps with `adb shell pm list packages -3`.");
    }
    check_app(subject, app ? *app : inspect_loaded_code(device(), identity.files), &facts);
  }

  void experiment(const std::optional<fs::path>& gguf) {
    if (const auto problem = gguf ? why_unusable(device().facts) : std::nullopt) {
      throw SystemError(*problem);
    }
    const bool alone = !gguf || !m_pid || wait_until_idle(device(), *m_pid);
    auto& checks = m_diagnosis.checks;
    if (m_inquiry.pin_clocks && (gguf || m_pid)) {
      if (!std::ranges::contains(checks, "frequency", &Check::id)) {
        add(device().facts.serial, {unknown("frequency", "no app was watched")});
      }
      Check& frequency = *std::ranges::find(checks, "frequency", &Check::id);
      const auto subject = frequency.subject;
      frequency = pin_clocks(device(), gguf, m_pid, frequency);
      frequency.subject = subject;
      frequency.evidence += alone ? "" : " (the app was still working)";
    }
    if (m_inquiry.observed_tok_s) {
      m_diagnosis.gap = measure_gap(device(), *gguf, *m_inquiry.observed_tok_s, checks);
      if (!alone && m_diagnosis.gap->best_tok_s) {
        m_diagnosis.gap->caveat = "The app was still working, so our speed and the ceilings are too low.";
      }
    }
  }

  const Inquiry& m_inquiry;
  std::optional<int> m_pid;
  uint64_t m_app_bytes = 0;
  std::optional<Device> m_device;
  std::optional<Device> m_local;
  Diagnosis m_diagnosis;
};

} // namespace

bool Diagnosis::reaches(Severity severity) const {
  return std::ranges::any_of(checks, [&](const Check& check) { return check.severity >= severity; });
}

Diagnosis diagnose(const Inquiry& inquiry) {
  return Examination(inquiry).run();
}

} // namespace armdyno::doctor
