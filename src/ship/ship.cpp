#include "ship/ship.hpp"

#include "results/shared_prefix.hpp"
#include "ship/c_header.hpp"
#include "ship/literals.hpp"
#include "ship/profile.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/json.hpp"
#include "util/placeholders.hpp"
#include "util/text.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace armdyno {

namespace assets {
extern const std::string_view k_ship_cmake, k_ship_gradle, k_ship_llama_rn, k_ship_script, k_ship_warm_script,
    k_ship_readme, k_ship_server_steps, k_ship_native_steps, k_ship_c_steps, k_ship_llama_android_steps,
    k_ship_llama_rn_steps, k_ship_warm_section;
}

namespace {

std::string cmake_lines(const Profiles& profiles) {
  std::string computer;
  if (const auto found = std::ranges::find(profiles, false, [](auto& each) { return each.facts.android; });
      found != profiles.end()) {
    computer = fmt::format("  elseif(CMAKE_SYSTEM_NAME STREQUAL \"Linux\" AND CMAKE_SYSTEM_PROCESSOR STREQUAL \"{}\")\n"
                           "    # {}, for CPUs like that of the computer that was measured.\n"
                           "    set(GGML_CPU_ALL_VARIANTS OFF)\n",
                           found->build.arch == "arm64" ? "aarch64" : found->build.arch, found->build.name);
    for (const auto& option : found->build.cmake_options) {
      const size_t equals = option.find('=');
      computer += fmt::format("    set({} {})\n", option.substr(0, equals), option.substr(equals + 1));
    }
  }
  return fill_placeholders(assets::k_ship_cmake,
                           {{"KLEIDIAI", app_uses_kleidiai(profiles) ? "ON" : "OFF"}, {"COMPUTER", computer}});
}

std::string js_literal(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::string llama_rn_options(const Settings& settings) {
  Json options{{"n_parallel", 1}, {"n_gpu_layers", 0}, {"use_mlock", false}};
  for (const Knob& knob : knobs()) {
    if (knob.is_in(Runtime::llama_rn)) {
      options.update(knob.in_llama_rn(settings));
    }
  }
  return js_literal(options);
}

std::string llama_rn_module(const Run& run, const ModelFile& model, const Profiles& profiles,
                            const SharedPrefix& prefix) {
  std::string rows;
  for (const auto& profile : profiles) {
    rows += fmt::format("  {{\n    name: {},\n    model: {},\n    ignored: {},\n    options: {},\n  }},\n",
                        js_literal(profile.facts.name), js_literal(profile.facts.model),
                        js_literal(profile.lost_in(Runtime::llama_rn)), llama_rn_options(profile.settings));
  }
  return fill_placeholders(assets::k_ship_llama_rn,
                           {{"MODEL", js_literal(run.model)},
                            {"SHA256", js_literal(model.sha256)},
                            {"BYTES", std::to_string(model.bytes)},
                            {"PROFILES", rows},
                            {"CAUTIOUS", llama_rn_options(only(profiles[0].settings, is_portable))},
                            {"PREFIX", js_literal(request_text(prefix.body()))}});
}

std::string server_script(const Profiles& profiles) {
  std::string cases;
  for (const auto& profile : profiles) {
    cases += fmt::format("{} has_topology {}; then\n  printf 'Using the settings measured on %s.\\n' {} >&2\n"
                         "  set -- {} \"$@\"\n",
                         cases.empty() ? "if" : "elif", profile.topology(), shell_quote(printable(profile.facts.name)),
                         shell_command(llama_args(profile.settings)));
  }
  return fill_placeholders(
      assets::k_ship_script,
      {{"PROFILES", cases}, {"CAUTIOUS", shell_command(llama_args(profiles[0].settings, is_portable))}});
}

std::string steps_for(Runtime runtime) {
  if (runtime == Runtime::server || runtime == Runtime::llama_rn) {
    return std::string(runtime == Runtime::server ? assets::k_ship_server_steps : assets::k_ship_llama_rn_steps);
  }
  return std::string(assets::k_ship_native_steps)
      .append(runtime == Runtime::c ? assets::k_ship_c_steps : assets::k_ship_llama_android_steps);
}

std::string notes_on(const Profiles& profiles) {
  std::string notes;
  for (const auto& [runtime, file] :
       {std::pair(Runtime::c, "armdyno_settings.h"), std::pair(Runtime::llama_rn, "llama-rn-options.js")}) {
    for (const auto& profile : profiles) {
      if (const auto lost = profile.lost_in(runtime); !lost.empty()) {
        notes += fmt::format("\nOn {}, `{}` goes without the tuned {}, so expect another speed. For that runtime, tune "
                             "with `--runtime {}`.\n",
                             markdown_literal(profile.facts.name), file, join(lost, " and "), name_of(runtime));
      }
    }
  }
  if (std::ranges::any_of(profiles, [](auto& each) { return each.facts.emulated; })) {
    notes += "\nSettings from an emulated device follow a rule; their speed was not measured.\n";
  }
  if (!app_uses_kleidiai(profiles) &&
      std::ranges::any_of(profiles, [](auto& each) { return each.facts.android && each.build.kleidiai; })) {
    notes += "\nOnly some phones chose KleidiAI. An app has one build and KleidiAI changes quality, so "
             "`armdyno.cmake` leaves it off, and those phones may be slower than reported.\n";
  }
  return notes;
}

std::string readme(const Run& run, const Profiles& profiles, const SharedPrefix& prefix) {
  std::string rows;
  for (const auto& profile : profiles) {
    rows += fmt::format("| {} | {} | `{}` |\n", markdown_literal(profile.facts.name), profile.build.name,
                        shell_command(llama_args(profile.settings)));
  }
  const auto version = run.versions.find("llama.cpp");
  return fill_placeholders(
      assets::k_ship_readme,
      {{"MODEL", markdown_literal(run.model)},
       {"RUNTIME", name_of(run.runtime)},
       {"LLAMA_VERSION", version == run.versions.end() ? "of unknown version" : markdown_literal(version->second)},
       {"STEPS", steps_for(run.runtime)},
       {"PROFILES", rows},
       {"NOTES", notes_on(profiles)},
       {"WARM", std::string(prefix.empty() ? "" : assets::k_ship_warm_section)}});
}

} // namespace

void write_ship_folder(const SavedRun& saved, OutputFolder& output) {
  const Profiles profiles = ship_profiles(saved);
  const Run& run = saved.run;
  const ModelFile& model = run.file(run.recommendation->model);
  const SharedPrefix prefix(run.workload.shared_prefix);
  const auto [one, other] = prefix.diverging_requests();
  const fs::path folder = k_ship_name;
  output.write(folder / "armdyno_settings.h", c_header(run, model, profiles));
  output.write(folder / "armdyno.cmake", cmake_lines(profiles));
  output.write(folder / "armdyno.gradle", assets::k_ship_gradle);
  output.write(folder / "llama-rn-options.js", llama_rn_module(run, model, profiles, prefix));
  // Even if empty, so that an earlier run's text does not stay.
  output.write(folder / "prefix.jsonl", prefix.empty() ? "" : one + "\n" + other + "\n");
  output.write(folder / "warm.sh", assets::k_ship_warm_script);
  output.write(folder / "serve.sh", server_script(profiles));
  std::error_code no_such_permission; // some disks have none; `sh serve.sh` still works
  fs::permissions(output.path() / folder / "serve.sh", fs::perms::owner_exec, fs::perm_options::add,
                  no_such_permission);
  output.write(folder / "model.sha256", model.sha256 + "  model.gguf\n");
  output.write(folder / "README.md", readme(run, profiles, prefix));
}

} // namespace armdyno
