#include "device/device.hpp"

#include "device/facts/kernel_text.hpp"
#include "device/facts/survey.hpp"
#include "device/transport/adb.hpp"
#include "device/transport/adb_transport.hpp"
#include "device/transport/local_transport.hpp"
#include "util/parallel.hpp"
#include "util/paths.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {
namespace {

Device open_device(std::shared_ptr<Transport> transport) {
  Device device{.transport = std::move(transport)};
  device.survey = take_survey(*device.transport, device.transport->work_dir_path());
  device.facts = parse_facts(device.survey);
  device.facts.serial = device.transport->serial();
  if (device.facts.clusters.empty()) {
    throw SystemError(fmt::format("cannot read /proc/cpuinfo on device {}", device.facts.serial),
                      "armdyno needs Linux, or Android 8 or later.");
  }
  return device;
}

Attachment attach(const AdbEntry& entry, const std::vector<AdbEntry>& all) {
  Attachment attachment{.serial = entry.serial, .problem = why_unreachable(entry)};
  if (attachment.problem) {
    return attachment;
  }
  // Cheap phones share one serial, or have none.
  std::optional<std::string> transport_id;
  if (entry.serial.starts_with('(') || std::ranges::count(all, entry.serial, &AdbEntry::serial) > 1) {
    transport_id = entry.transport_id;
    attachment.serial = "transport-" + entry.transport_id;
  }
  try {
    attachment.device = open_device(std::make_shared<AdbTransport>(attachment.serial, transport_id));
  } catch (const SystemError& error) {
    attachment.problem = error;
  }
  return attachment;
}

SystemError not_attached(const std::string& serial, const std::vector<AdbEntry>& attached) {
  std::vector<std::string> choices;
  std::ranges::transform(attached, std::back_inserter(choices), &AdbEntry::serial);
  choices.emplace_back("local");
  return {serial == "all" ? "no phone is attached" : fmt::format("phone {} is not attached", serial),
          "Plug it in with USB debugging on, or use `adb connect`. --device can now be: " + join(choices, ", ") + "."};
}

Device usable(const Attachment& attachment, Purpose purpose) {
  if (const auto problem =
          attachment.device && purpose == Purpose::run ? why_unusable(attachment.device->facts) : attachment.problem) {
    throw SystemError(*problem);
  }
  return *attachment.device;
}

Device default_device(Purpose purpose) {
  if (const auto serial = environment("ANDROID_SERIAL")) {
    return select_device(serial, purpose);
  }
  if (!find_adb()) {
    note("Using this machine. To reach a phone, install adb: `sudo apt install adb`.");
    return local_device();
  }
  const auto attached = list_attachments();
  if (attached.size() > 1) {
    std::vector<std::string> choices;
    std::ranges::transform(attached, std::back_inserter(choices), [](const Attachment& each) {
      return each.device ? fmt::format("{} ({})", each.serial, each.device->facts.name) : each.serial;
    });
    throw InputError("several phones are attached: " + join(choices, ", "),
                     "Choose one with --device SERIAL, or this machine with --device local.");
  }
  return attached.empty() ? local_device() : usable(attached[0], purpose);
}

// A phone on Wi-Fi can be listed under several serials. Using two of them, a run would wait for its own lease.
bool same_device(const Device& a, const Device& b) {
  const auto hardware_serial = [](const Device& device) {
    return android_property(file_text(device.survey, "/commands/getprop"), "ro.serialno");
  };
  const bool wireless = is_wireless(a.facts.serial) || is_wireless(b.facts.serial);
  return a.facts.serial == b.facts.serial ||
         (wireless && !hardware_serial(a).empty() && hardware_serial(a) == hardware_serial(b));
}

} // namespace

Device local_device() {
  return open_device(std::make_shared<LocalTransport>());
}

std::vector<Attachment> list_attachments(const std::optional<std::string>& serial) {
  const auto all = list_adb_devices();
  auto chosen = all;
  std::erase_if(chosen, [&](auto& entry) {
    return serial && serial != entry.serial && serial != "transport-" + entry.transport_id;
  });
  if (serial && chosen.empty()) {
    throw not_attached(*serial, all);
  }
  std::ranges::sort(chosen, {}, [](auto& entry) { return std::pair(is_wireless(entry.serial), entry.serial); });
  std::vector<Attachment> opened(chosen.size());
  const int threads = std::max(static_cast<int>(chosen.size()), 1);
  parallel_for(chosen.size(), [&](size_t index) { opened[index] = attach(chosen[index], all); }, threads);

  std::vector<Attachment> distinct;
  for (auto& next : opened) {
    if (!next.device || std::ranges::none_of(distinct, [&](auto& kept) {
          return kept.device && same_device(*kept.device, *next.device);
        })) {
      distinct.push_back(std::move(next));
    }
  }
  return distinct;
}

std::optional<SystemError> why_unusable(const DeviceFacts& facts) {
  if (!facts.builds.empty()) {
    return std::nullopt;
  }
  const bool narrow = facts.arch == "arm" || facts.arch == "x86";
  const char* system = facts.android ? "runs 32-bit Android" : "runs a 32-bit system";
  return SystemError(fmt::format("{} {}, so none of our builds can start on it", facts.name,
                                 narrow ? system : "has neither an arm64 nor an x86-64 CPU"),
                     "Use a 64-bit phone: `adb shell getprop ro.product.cpu.abilist` must list arm64-v8a.");
}

std::vector<Device> select_devices(const std::vector<std::string>& names, Purpose purpose) {
  if (names.empty()) {
    return {default_device(purpose)};
  }
  std::vector<Device> devices;
  const auto add = [&](Device device) {
    if (std::ranges::none_of(devices, [&](const Device& other) { return same_device(device, other); })) {
      devices.push_back(std::move(device));
    }
  };
  for (const auto& name : names) {
    if (name == "local") {
      add(local_device());
      continue;
    }
    const auto attached = list_attachments(name == "all" ? std::nullopt : std::optional(name));
    if (attached.empty()) {
      throw not_attached(name, {});
    }
    for (const auto& attachment : attached) {
      add(usable(attachment, purpose));
    }
  }
  return devices;
}

Device select_device(const std::optional<std::string>& name, Purpose purpose) {
  auto devices = select_devices(name ? std::vector{*name} : std::vector<std::string>(), purpose);
  if (devices.size() > 1) {
    throw InputError(fmt::format("--device {} names {} phones, and this command takes one", *name, devices.size()),
                     "Choose a serial from `armdyno devices`.");
  }
  return std::move(devices[0]);
}

std::vector<Device> attached_phones() {
  std::vector<Device> phones;
  for (auto& attachment : find_adb() ? list_attachments() : std::vector<Attachment>()) {
    if (attachment.device) {
      phones.push_back(std::move(*attachment.device));
    }
  }
  return phones;
}

} // namespace armdyno
