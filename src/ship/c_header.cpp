#include "ship/c_header.hpp"

#include "ship/literals.hpp"
#include "util/json.hpp"
#include "util/placeholders.hpp"
#include "util/text.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace armdyno {

namespace assets {
extern const std::string_view k_ship_header;
}

namespace {

std::string c_value(const Knob& knob, const Settings& settings) {
  const Json value = Json(settings).at(std::string(knob.name));
  if (value.is_array()) {
    return fmt::format("\"{}\"", fmt::join(value.get<std::vector<int>>(), " "));
  }
  if (!value.is_string()) {
    return value.dump();
  }
  return uppercase(std::string(knob.in_c.constants) + value.get<std::string>());
}

// `device` fills the fields before those of the knobs.
std::string c_row(const std::string& device, const Settings& settings) {
  std::vector<std::string> values;
  for (const Knob& knob : knobs()) {
    if (knob.is_in(Runtime::c)) {
      values.push_back(c_value(knob, settings));
    }
  }
  return fmt::format("    {{{},\n     {}}}", device, join(values, ", "));
}

std::string measured_rows(const Profiles& profiles) {
  std::string rows;
  for (const auto& profile : profiles) {
    if (const auto lost = profile.lost_in(Runtime::c); !lost.empty()) {
      rows += fmt::format("    /* Measured with {}, which only llama-server takes. */\n", join(lost, " and "));
    }
    const std::string variant = profile.android_variant();
    const std::string device = join(
        {c_literal(profile.facts.name), c_literal(profile.topology()), variant.empty() ? "NULL" : c_literal(variant)},
        ", ");
    rows += c_row(device, profile.settings) + ",\n";
  }
  return rows;
}

} // namespace

std::string c_header(const Run& run, const ModelFile& model, const Profiles& profiles) {
  std::map<std::string_view, std::string> parts{
      {"MODEL", c_literal(run.model)},
      {"SHA256", c_literal(model.sha256)},
      {"BYTES", std::to_string(model.bytes)},
      {"PROFILES", measured_rows(profiles)},
      {"CAUTIOUS", c_row("NULL, \"\", NULL", only(profiles[0].settings, is_portable))}};
  for (const Knob& knob : knobs()) {
    if (!knob.is_in(Runtime::c)) {
      continue;
    }
    const bool is_text = knob.in_c.type.ends_with('*');
    parts["FIELDS"] += fmt::format("  {}{}{};\n", knob.in_c.type, is_text ? "" : " ", knob.name);
    parts["HASH_SETTINGS"] +=
        is_text ? fmt::format("  hash = armdyno_hash_text(hash, settings->{});\n", knob.name)
                : fmt::format("  hash = armdyno_hash(hash, &settings->{0}, sizeof settings->{0});\n", knob.name);
    if (!knob.in_c.apply.empty()) {
      parts[knob.invalidates == Invalidates::model ? "MODEL_PARAMS" : "CONTEXT_PARAMS"] +=
          fmt::format("  {}\n", knob.in_c.apply);
    }
  }
  return fill_placeholders(assets::k_ship_header, parts);
}

} // namespace armdyno
