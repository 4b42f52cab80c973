#include "ship/ship.hpp"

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
extern const std::string_view k_ship_header, k_ship_cmake, k_ship_gradle, k_ship_llama_rn, k_ship_script, k_ship_readme;
}

namespace {

using Profiles = std::vector<ShipProfile>;

std::string ggml_type_constant(KvType type) {
  std::string name = "GGML_TYPE_" + name_of(type);
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return name;
}

std::string c_header(const Run& run, const ModelFile& model, const Profiles& profiles) {
  std::string rows;
  for (const auto& profile : profiles) {
    const Settings& settings = profile.settings;
    const std::string variant = profile.android_variant();
    rows +=
        fmt::format("    {{{},\n     \"{}\",\n     {}, {}, {}, \"{}\", \"{}\", {}, {}, {}, {}, {}, {}}},\n",
                    c_literal(profile.facts.name), profile.topology(), variant.empty() ? "NULL" : c_literal(variant),
                    settings.threads, settings.batch_threads, fmt::join(settings.cpus, " "),
                    fmt::join(settings.batch_cpus, " "), settings.flash_attention, ggml_type_constant(settings.kv_type),
                    settings.ubatch, settings.ctx, settings.repack, settings.mmap);
  }
  return fill_placeholders(assets::k_ship_header, {{"MODEL", c_literal(run.model)},
                                                   {"SHA256", c_literal(model.sha256)},
                                                   {"BYTES", std::to_string(model.bytes)},
                                                   {"PROFILES", rows}});
}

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

std::string llama_rn_options(const Run& run, const ModelFile& model, const Profiles& profiles) {
  const auto literal = [](const Json& value) { return value.dump(-1, ' ', true, Json::error_handler_t::replace); };
  std::string rows;
  for (const auto& profile : profiles) {
    const Settings& settings = profile.settings;
    rows += fmt::format("  {{\n    name: {},\n    model: {},\n    ignored: {},\n    options: {{\n"
                        "      n_threads: {}, n_ctx: {}, n_ubatch: {}, n_parallel: 1, n_gpu_layers: 0,\n"
                        "      flash_attn_type: \"{}\", cache_type_k: {}, cache_type_v: {},\n"
                        "      use_mmap: {}, use_mlock: false, no_extra_bufts: {},\n    }},\n  }},\n",
                        literal(profile.facts.name), literal(profile.facts.model), literal(profile.beyond_llama_rn()),
                        settings.threads, settings.ctx, settings.ubatch, settings.flash_attention ? "on" : "off",
                        literal(settings.kv_type), literal(settings.kv_type), settings.mmap, !settings.repack);
  }
  return fill_placeholders(assets::k_ship_llama_rn, {{"MODEL", literal(run.model)},
                                                     {"SHA256", literal(model.sha256)},
                                                     {"BYTES", std::to_string(model.bytes)},
                                                     {"PROFILES", rows}});
}

// The server's arguments, less those for threads and cores.
std::vector<std::string> portable_args(const Settings& settings) {
  auto args = llama_args(settings);
  for (const char* flag : {"-t", "-tb", "-C", "-Cb"}) {
    if (const auto found = std::ranges::find(args, flag); found != args.end()) {
      args.erase(found, found + 2);
    }
  }
  return args;
}

std::string server_script(const Profiles& profiles) {
  std::string cases;
  for (const auto& profile : profiles) {
    cases += fmt::format("{} has_topology {}; then\n  printf 'Using the settings measured on %s.\\n' {} >&2\n"
                         "  set -- {} \"$@\"\n",
                         cases.empty() ? "if" : "elif", profile.topology(), shell_quote(printable(profile.facts.name)),
                         shell_command(llama_args(profile.settings)));
  }
  return fill_placeholders(assets::k_ship_script,
                           {{"PROFILES", cases}, {"CAUTIOUS", shell_command(portable_args(profiles[0].settings))}});
}

std::string steps_for(Runtime runtime) {
  const std::string build = "1. Build llama.cpp through `armdyno.cmake`, as its first lines show.\n"
                            "2. On Android, paste `armdyno.gradle` into the module's build file.\n";
  if (runtime == Runtime::c) {
    return build + "3. Load the model through `armdyno_settings.h`, as its first lines show.";
  }
  if (runtime == Runtime::llama_android) {
    return build + "3. In `ai_chat.cpp`, include `armdyno_settings.h`. Call `armdyno_load_backend` in place of "
                   "`ggml_backend_load_all_from_path`, take `model_params` from `armdyno_model_params` and "
                   "`ctx_params` from `armdyno_context_params`, and delete the lines that overwrite its threads and "
                   "sizes. Set `DEFAULT_CONTEXT_SIZE` to the `-c` below.\n"
                   "4. Call `armdyno_attach_threads` once the context exists, on the thread that decodes.";
  }
  if (runtime == Runtime::llama_rn) {
    return "Copy `llama-rn-options.js` into your app and pass its options to `initLlama`, as its first lines show.";
  }
  return "Run `LLAMA_SERVER=path/to/llama-server sh serve.sh`, with a server of the build below.";
}

std::string notes_on(const Profiles& profiles) {
  std::string notes;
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

std::string readme(const Run& run, const Profiles& profiles) {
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
       {"NOTES", notes_on(profiles)}});
}

} // namespace

void write_ship_folder(const SavedRun& saved, OutputFolder& output) {
  const Profiles profiles = ship_profiles(saved);
  const Run& run = saved.run;
  const ModelFile& model = run.file(run.recommendation->model);
  const fs::path folder = k_ship_name;
  output.write(folder / "armdyno_settings.h", c_header(run, model, profiles));
  output.write(folder / "armdyno.cmake", cmake_lines(profiles));
  output.write(folder / "armdyno.gradle", assets::k_ship_gradle);
  output.write(folder / "llama-rn-options.js", llama_rn_options(run, model, profiles));
  output.write(folder / "serve.sh", server_script(profiles));
  std::error_code no_such_permission; // some disks have none; `sh serve.sh` still works
  fs::permissions(output.path() / folder / "serve.sh", fs::perms::owner_exec, fs::perm_options::add,
                  no_such_permission);
  output.write(folder / "model.sha256", model.sha256 + "  model.gguf\n");
  output.write(folder / "README.md", readme(run, profiles));
}

} // namespace armdyno
