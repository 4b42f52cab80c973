#include "tune/head_start.hpp"

#include "tune/station.hpp"
#include "util/error.hpp"
#include "util/progress.hpp"

namespace armdyno {

HeadStart::HeadStart(const SavedRun& saved, const RunFolder& folder, const std::vector<Device>& devices,
                     const Contenders& early, const Aim& aim, const PendingKernelTimes& kernel_times) {
  for (size_t index = 0; index < devices.size(); ++index) {
    const DeviceResult& planned = saved.run.devices[index];
    const auto stand_in = stand_in_for(devices[index], planned.facts, early.subjects, aim);
    if (!stand_in) {
      continue;
    }
    save_run(saved); // a journal without it would count as somebody else's file
    const fs::path journal = folder.journal(planned.facts.serial, {early.subjects.at(*stand_in).file});
    m_threads.emplace_back([=, this, device = devices[index], run = saved.run] {
      try {
        kernel_times.get();
        Station station(device, run, planned, early, aim, journal);
        note(fmt::format("Meanwhile, {} starts its search on stock {}.", planned.facts.name, *stand_in));
        station.lab.after_reading = [this] {
          if (m_abandoned) {
            throw Interrupted();
          }
        };
        station.tuner.time_stand_in();
      } catch (const Interrupted&) { // NOLINT(bugprone-empty-catch): the host's thread says why
      } catch (const std::exception& error) {
        note(fmt::format("Until the files are made, {} stays idle: {}", planned.facts.name, error.what()));
      }
    });
  }
}

void HeadStart::wait() {
  if (!m_threads.empty()) {
    const Progress waiting("Finishing the search on the stand-in", 1);
    m_threads.clear();
  }
}

} // namespace armdyno
