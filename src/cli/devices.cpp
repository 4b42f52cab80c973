#include "cli/commands.hpp"

#include "device/device.hpp"
#include "device/facts/kernel_text.hpp"
#include "device/facts/survey.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

namespace armdyno::cli {
namespace {

struct DevicesArguments {
  std::optional<std::string> device, record, replay;
};

struct Listing {
  std::vector<DeviceFacts> devices;
  std::vector<std::pair<std::string, SystemError>> problems; // by serial, which is empty for adb itself

  void add(const DeviceFacts& facts) {
    devices.push_back(facts);
    if (const auto problem = why_unusable(facts)) {
      problems.emplace_back(facts.serial, *problem);
    }
  }
};

std::string row(std::string_view label, const std::string& value) {
  return value.empty() ? "" : fmt::format("  {:<9} {}\n", label, value);
}

std::string cluster_text(const Cluster& cluster) {
  return fmt::format("{}x {}{} (cpu {})", cluster.cpus.size(), cluster.core.empty() ? "CPU" : cluster.core,
                     cluster.max_khz ? fmt::format(" at {:.2f} GHz", *cluster.max_khz / 1e6) : "",
                     format_cpu_list(cluster.cpus));
}

std::string device_text(const DeviceFacts& facts) {
  auto text = fmt::format("{}: {}{}\n", facts.serial, facts.name, facts.emulated ? " (emulated)" : "");
  text += row("chip", facts.soc.empty() ? facts.arch : facts.soc + ", " + facts.arch);
  size_t cpus = 0;
  for (auto cluster = facts.clusters.rbegin(); cluster != facts.clusters.rend(); ++cluster) {
    text += row(cpus == 0 ? "cores" : "", cluster_text(*cluster));
    cpus += cluster->cpus.size();
  }
  text += row("offline", facts.offline_cpus.empty() ? "" : "cpu " + format_cpu_list(facts.offline_cpus));
  text += row("usable", facts.usable_cpus.size() == cpus ? "" : "only cpu " + format_cpu_list(facts.usable_cpus));
  text += row("features", facts.features.empty() ? "none that speed up llama.cpp" : join(facts.features, " "));
  if (facts.free_memory_bytes && facts.total_memory_bytes) {
    text +=
        row("memory", format_bytes(*facts.free_memory_bytes) + " free of " + format_bytes(*facts.total_memory_bytes));
  }
  text += row("storage", facts.free_storage_bytes ? format_bytes(*facts.free_storage_bytes) + " free" : "");
  return text + row("builds", facts.builds.empty() ? "none" : join(facts.builds, " "));
}

void print_listing(const Listing& listing) {
  std::vector<std::string> blocks;
  std::ranges::transform(listing.devices, std::back_inserter(blocks), device_text);
  auto problems = Json::array();
  for (const auto& [serial, problem] : listing.problems) {
    problems.push_back({{"serial", serial}, {"cause", problem.what()}, {"remedy", problem.remedy()}});
    blocks.push_back(fmt::format("Note: {}.\n{}\n", problem.what(), problem.remedy()));
  }
  if (json_wanted()) {
    print_json({{"devices", listing.devices}, {"problems", problems}});
  } else {
    print_text(join(blocks, "\n"));
  }
}

// Phones come first, and a phone that cannot be reached does not hide the others.
Listing list_everything() {
  Listing listing;
  try {
    for (const auto& attachment : list_attachments()) {
      if (attachment.device) {
        listing.add(attachment.device->facts);
      } else {
        listing.problems.emplace_back(attachment.serial, *attachment.problem);
      }
    }
  } catch (const SystemError& error) {
    listing.problems.emplace_back("", error);
  }
  listing.add(local_device().facts);
  return listing;
}

ExitCode show_devices(const DevicesArguments& options) {
  Listing listing;
  if (options.replay) {
    listing.add(replay_survey(*options.replay));
  } else if (options.record) {
    const Device device = select_device(options.device, Purpose::inspect);
    record_survey(device.survey, *options.record);
    note(fmt::format("Recorded {} in {}, without serial numbers", device.facts.name, *options.record));
    listing.add(device.facts);
  } else if (options.device) {
    for (const auto& device : select_devices({*options.device}, Purpose::inspect)) {
      listing.add(device.facts);
    }
  } else {
    listing = list_everything();
  }
  print_listing(listing);
  return ExitCode::done;
}

} // namespace

void define_devices(Command& command) {
  const auto options = std::make_shared<DevicesArguments>();
  const auto device = command.option("--device", options->device, "Only this phone, or 'local'").value_name("SERIAL");
  const auto record =
      command.option("--record", options->record, "Save what was read from the device, without serial numbers")
          .value_name("DIR");
  command.option("--replay", options->replay, "Show a recorded device")
      .value_name("DIR")
      .excludes(record)
      .excludes(device);
  command.action([options] { return show_devices(*options); });
}

} // namespace armdyno::cli
