#include "cli/commands.hpp"

#include "cache/folder.hpp"
#include "device/stored.hpp"
#include "device/transport/adb.hpp"
#include "util/json.hpp"
#include "util/paths.hpp"
#include "util/units.hpp"

#include <algorithm>

namespace armdyno::cli {
namespace {

struct CleanArguments {
  std::optional<std::string> device;
  bool dry_run = false;
};

// The cache or a phone.
struct Place {
  std::string serial;
  std::string name;
  std::map<std::string, uint64_t> bytes_by_kind;
  std::optional<Error> problem;

  uint64_t bytes() const {
    uint64_t total = 0;
    for (const auto& [kind, count] : bytes_by_kind) {
      total += count;
    }
    return total;
  }
};

void clean_this_machine(Place& place, Removal removal) {
  place.bytes_by_kind = cache_bytes_by_kind();
  if (removal == Removal::remove) {
    claim_cache();
  }
  if (const uint64_t bytes = clean_work_dir(local_device(), removal); bytes > 0) {
    place.bytes_by_kind["files"] = bytes;
  }
  if (removal == Removal::remove) {
    empty_cache();
  }
}

// One place that is busy or out of reach does not stop the others from being cleaned.
Place attempt(Place place, const std::function<void(Place&)>& clean) {
  try {
    clean(place);
  } catch (const SystemError& error) {
    place.problem = error;
  }
  return place;
}

std::vector<Place> clean_places(const CleanArguments& options) {
  const Removal removal = options.dry_run ? Removal::only_count : Removal::remove;
  std::vector<Place> places;
  const auto phone = options.device ? options.device : environment("ANDROID_SERIAL");
  if (phone != "local" && (phone || find_adb())) {
    for (const auto& attachment : list_attachments(phone == "all" ? std::nullopt : phone)) {
      const auto name = attachment.device ? attachment.device->facts.name : "Phone";
      places.push_back(attempt({attachment.serial, fmt::format("{} ({})", name, attachment.serial)}, [&](Place& place) {
        if (attachment.device) {
          place.bytes_by_kind["files"] = clean_work_dir(*attachment.device, removal);
        }
        place.problem = attachment.problem;
      }));
    }
  }
  if (options.device.value_or("local") == "local") {
    places.push_back(attempt({"local", fmt::format("This machine ({})", cache_dir().string())},
                             [&](Place& place) { clean_this_machine(place, removal); }));
  }
  return places;
}

std::string place_text(const Place& place, const CleanArguments& options) {
  if (place.problem) {
    return fmt::format("{}: not cleaned, as {}.\n{}\n", place.name, place.problem->what(), place.problem->remedy());
  }
  if (place.bytes() == 0) {
    return place.name + ": nothing stored\n";
  }
  auto text =
      fmt::format("{}: {} {}\n", place.name, options.dry_run ? "would free" : "freed", format_bytes(place.bytes()));
  for (const auto& [kind, bytes] : place.bytes_by_kind) {
    text += place.serial == "local" && bytes > 0 ? fmt::format("  {:<12} {:>8}\n", kind, format_bytes(bytes)) : "";
  }
  return text;
}

ExitCode clean(const CleanArguments& options) {
  const auto places = clean_places(options);
  std::string text = places.empty() ? "No phone is attached.\n" : "";
  auto listed = Json::array();
  for (const auto& place : places) {
    text += place_text(place, options);
    listed.push_back(
        {{"serial", place.serial},
         {"stored_bytes", place.bytes()},
         {"stored_bytes_by_kind", place.bytes_by_kind},
         {"freed_bytes", options.dry_run || place.problem ? 0 : place.bytes()},
         {"problem",
          place.problem ? Json{{"cause", place.problem->what()}, {"remedy", place.problem->remedy()}} : Json()}});
  }
  json_wanted() ? print_json({{"devices", listed}}) : print_text(text);
  return std::ranges::any_of(places, [](auto& place) { return place.problem.has_value(); }) ? ExitCode::system_failure
                                                                                            : ExitCode::done;
}

} // namespace

void define_clean(Command& command) {
  const auto options = std::make_shared<CleanArguments>();
  command.option("--device", options->device, "Only this phone, 'all' phones, or 'local' for this machine's cache")
      .value_name("SERIAL");
  command.flag("--dry-run", options->dry_run, "Show what is stored, and remove nothing");
  command.action([options] { return clean(*options); });
}

} // namespace armdyno::cli
