#include "cli/commands.hpp"

#include "device/stored.hpp"
#include "device/transport/adb.hpp"
#include "util/cache_lock.hpp"
#include "util/json.hpp"
#include "util/paths.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <algorithm>
#include <array>

namespace armdyno::cli {
namespace {

// ARMDYNO_CACHE may name a folder that holds other things. Ours are in these folders, and named after a hash.
constexpr std::array k_cache_folders{"converted", "stock",  "calibration", "calibrated", "quality",
                                     "kernels",   "hashes", "locks",       "chat-keys"};

struct Options {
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

bool named_after_a_hash(const std::string& name) {
  const auto hash_sized = [](std::string_view part) {
    return part.size() >= 16 && part.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  };
  return std::ranges::any_of(split(std::string_view(name).substr(0, name.find('.')), '-'), hash_sized);
}

std::vector<fs::path> our_entries(const fs::path& cache) {
  std::vector<fs::path> entries;
  for (const char* kind : k_cache_folders) {
    if (!fs::is_directory(cache / kind)) {
      continue;
    }
    for (const auto& entry : fs::directory_iterator(cache / kind)) {
      if (named_after_a_hash(entry.path().filename())) {
        entries.push_back(entry.path());
      }
    }
  }
  return entries;
}

// Links count for nothing, as what they point to is never removed.
uint64_t bytes_in(const fs::directory_entry& entry) {
  std::error_code gone;
  uint64_t bytes = 0;
  if (fs::is_directory(entry.symlink_status(gone))) {
    for (const auto& inner : fs::directory_iterator(entry, gone)) {
      bytes += bytes_in(inner);
    }
  } else if (fs::is_regular_file(entry.symlink_status(gone))) {
    bytes = entry.file_size(gone);
  }
  return gone ? 0 : bytes;
}

bool is_held_lock(const fs::path& entry) {
  return (entry.extension() == ".lock" || entry.parent_path().filename() == "locks") && fs::is_regular_file(entry) &&
         !try_lock_file(entry);
}

void clean_cache(Place& place, Removal removal) {
  const auto cache = cache_dir();
  if (!fs::exists(cache)) {
    return;
  }
  const bool claimed = removal == Removal::remove && try_claim_cache(cache);
  const auto entries = our_entries(cache);
  for (const auto& entry : entries) {
    place.bytes_by_kind[entry.parent_path().filename()] += bytes_in(fs::directory_entry(entry));
  }
  if (removal == Removal::only_count) {
    return;
  }
  if (!claimed || std::ranges::any_of(entries, is_held_lock)) {
    throw SystemError("another armdyno run is using " + cache.string(), "Let it finish, then clean again.");
  }
  clean_work_dir(local_device(), removal);
  for (const auto& entry : entries) {
    fs::remove_all(entry);
    if (!fs::is_symlink(entry.parent_path()) && fs::is_empty(entry.parent_path())) {
      fs::remove(entry.parent_path());
    }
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

std::vector<Place> clean_places(const Options& options) {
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
                             [&](Place& place) { clean_cache(place, removal); }));
  }
  return places;
}

std::string place_text(const Place& place, const Options& options) {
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

ExitCode clean(const Options& options) {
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
  const auto options = std::make_shared<Options>();
  command.option("--device", options->device, "Only this phone, 'all' phones, or 'local' for this machine's cache")
      .value_name("SERIAL");
  command.flag("--dry-run", options->dry_run, "Show what is stored, and remove nothing");
  command.action([options] { return clean(*options); });
}

} // namespace armdyno::cli
