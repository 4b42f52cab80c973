#include "device/hazards.hpp"

#include "device/facts/kernel_text.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

namespace armdyno {

std::optional<SystemError> unplugging_hazard(const Device& device) {
  if (!device.facts.android) {
    return std::nullopt;
  }
  // Phones with a USB gadget HAL leave the mode out of the property. The dump may give it over several lines.
  auto modes = device.transport->shell("dumpsys usb | grep -A 4 current_functions=").out;
  modes.resize(std::min(modes.find("current_functions_applied"), modes.size()));
  modes = lowercase(modes).append(android_property(file_text(device.survey, "/commands/getprop"), "sys.usb.config"));
  if (!modes.contains("mtp") && !modes.contains("ptp")) {
    return std::nullopt;
  }
  return SystemError(fmt::format("{} is in USB file-transfer mode, so unplugging it ends a detached chat, and leaves "
                                 "a run's changed settings until armdyno next connects",
                                 device.facts.name),
                     "Tap its USB notification and choose \"No data transfer\" or \"Charging only\" first. Changing "
                     "that later also ends what is running.");
}

std::optional<SystemError> sleeping_hazard(const Device& device) {
  if (!device.facts.android) {
    return std::nullopt;
  }
  // The power manager takes a moment to see the setting.
  const auto reply = device.transport->shell("stays() { dumpsys power | grep -q mStayOn=true; }\n"
                                             "stays || { sleep 1; stays; } || "
                                             "{ settings get global stay_on_while_plugged_in; false; }");
  if (reply.exit_code == 0) {
    return std::nullopt;
  }
  const auto cause = [&](const char* why) {
    return fmt::format("{} {}, so it may fall asleep, and its speeds then are not those in use", device.facts.name,
                       why);
  };
  if (parse_number<int>(reply.out) > 0) {
    return SystemError(cause("is not charging"), "Plug it in, or set its screen timeout to outlast the run.");
  }
  return SystemError(cause("did not let armdyno keep its screen on"),
                     "Turn on \"Stay awake\" in its developer options, and keep it plugged in.");
}

void warn_of(const std::optional<SystemError>& hazard) {
  if (hazard) {
    note(fmt::format("Note: {}.\n{}", hazard->what(), hazard->remedy()));
  }
}

} // namespace armdyno
