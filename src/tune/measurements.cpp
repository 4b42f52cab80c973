#include "tune/measurements.hpp"

#include "tune/station.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>

namespace armdyno {
namespace {

// The journal has every sample at once; results.json is rewritten whole, so it follows a little behind.
constexpr Seconds k_save_interval{2};

class Measurements {
public:
  Measurements(SavedRun& saved, const RunFolder& folder, const std::vector<Device>& devices,
               const Contenders& contenders, const Aim& aim)
      : m_saved(saved), m_stations(devices.size()), m_trials(devices.size()), m_published(devices.size()) {
    // Two runs that want the same devices take them in the same order, so neither waits for ever.
    std::vector<size_t> order(devices.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t index) { return devices[index].facts.serial; });
    for (const size_t index : order) {
      const Device& device = devices[index];
      const fs::path journal = folder.journal(device.facts.serial, saved.run.files);
      const bool is_resumed = fs::exists(journal) && !fs::is_empty(journal);
      const auto stand_in = stand_in_for(device, saved.run.devices[index].facts, contenders.subjects, aim);
      if (stand_in && !is_resumed) {
        folder.carry_journal(device.facts.serial, saved.run.file(*stand_in), journal);
      }
      m_stations[index] =
          std::make_unique<Station>(device, saved.run, saved.run.devices[index], contenders, aim, journal);
      if (is_resumed) {
        note(fmt::format("Resuming on {} from {} saved measurements", device.facts.name,
                         m_stations[index]->journal.saved_readings()));
      }
    }
  }

  void take() {
    on_each_device("Trying files and builds", [](Station& station) {
      station.tuner.time_stand_in();
      station.tuner.survey();
    });
    std::optional<std::string> file;
    if (m_stations.size() > 1) {
      std::vector<std::map<std::string, double>> merits;
      on_each_device("Comparing files", [&](Station& station) {
        auto here = station.tuner.merit_by_file();
        const std::scoped_lock lock(m_mutex);
        merits.push_back(std::move(here));
      });
      file = common_file(merits);
      if (!file) {
        return;
      }
    }
    on_each_device("Tuning", [&](Station& station) { station.result = station.tuner.finish(file); });
  }

  std::optional<Recommendation> recommendation() {
    Recommendation recommendation;
    size_t first_trial = 0;
    for (size_t index = 0; index < m_stations.size(); first_trial += m_trials[index++].size()) {
      const Station& station = *m_stations[index];
      if (!station.result) {
        if (const auto& full = station.rig.storage_error()) {
          throw DeviceFull(*full);
        }
        return std::nullopt;
      }
      const auto& [winner, proof, rule] = *station.result;
      const size_t place = first_trial + station.lab.trial_index(winner);
      const Trial& trial = m_saved.run.trials[place];
      DevicePick pick{trial.device,        trial.build,        trial.settings,          llama_args(trial.settings),
                      trial.prefill_tok_s, trial.decode_tok_s, trial.peak_memory_bytes, place};
      for (const Candidate& tied : proof.tied) {
        pick.tied_trials.push_back(first_trial + station.lab.trial_index(tied));
      }
      pick.rule = rule;
      pick.request_ms = trial.request_ms;
      pick.cold_first_token_ms = trial.cold_first_token_ms;
      recommendation.model = winner.model;
      recommendation.kl = std::max(recommendation.kl, trial.kl);
      recommendation.devices.push_back(pick);
      m_saved.run.devices[index].shares = proof.shares;
      m_saved.run.devices[index].gains = proof.gains;
      m_saved.run.devices[index].ceilings = station.lab.ceilings(winner.model);
    }
    return recommendation;
  }

private:
  // A device that is lost does not stop the others, whose work a repeat of the command will find.
  void on_each_device(const char* step, const std::function<void(Station&)>& work) {
    std::vector<std::exception_ptr> failures(m_stations.size());
    const auto run_one = [&](size_t index) {
      Station& station = *m_stations[index];
      Progress progress(fmt::format("{} on {}", step, station.lab.facts().name), 1);
      station.lab.after_reading = [&] {
        progress.set(station.tuner.share_done());
        if (m_published[index].elapsed() > k_save_interval && station.journal.saved_readings() == 0) {
          publish(index);
        }
      };
      try {
        work(station);
      } catch (...) {
        failures[index] = std::current_exception();
      }
      publish(index);
    };
    parallel_for(m_stations.size(), run_one, static_cast<int>(m_stations.size()));
    for (const auto& failure : failures) {
      if (failure) {
        std::rethrow_exception(failure);
      }
    }
  }

  void publish(size_t index) {
    const Station& station = *m_stations[index];
    auto trials = station.tuner.trials();
    const std::scoped_lock lock(m_mutex);
    m_trials[index] = std::move(trials);
    m_saved.run.devices[index].device_time_s = station.lab.used().count();
    m_saved.run.devices[index].notes = station.tuner.notes();
    m_saved.run.trials.clear();
    for (const auto& each : m_trials) {
      m_saved.run.trials.append_range(each);
    }
    save_run(m_saved);
    m_published[index] = Stopwatch();
  }

  SavedRun& m_saved;
  std::vector<std::unique_ptr<Station>> m_stations;
  std::mutex m_mutex;
  std::vector<std::vector<Trial>> m_trials;
  std::vector<Stopwatch> m_published;
};

} // namespace

std::optional<Recommendation> measure_on_devices(SavedRun& saved, const RunFolder& folder,
                                                 const std::vector<Device>& devices, const Contenders& contenders,
                                                 const Aim& aim) {
  Measurements measurements(saved, folder, devices, contenders, aim);
  measurements.take();
  return measurements.recommendation();
}

} // namespace armdyno
