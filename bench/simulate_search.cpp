// Tunes one simulated phone for each JSON line on standard input, and prints how the pick compares with the truth.

#include "support/simulated_phone.hpp"
#include "tune/device_tuner.hpp"
#include "util/json.hpp"

#include <iostream>

int main() {
  using namespace armdyno;
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = parse_json(line, "a request");
    std::vector<testing::SimulatedFile> files;
    for (const Json& file : request.at("files")) {
      files.push_back({file.at("name"), file.at("bytes"), file.at("kl"), file.at("prefill"), file.at("decode")});
    }
    testing::SimulatedPhone phone(request.at("seed"), files);
    Aim aim{.budget = Seconds(request.at("budget_s").get<double>())};
    if (request.contains("stand_in")) {
      aim.stand_in = request.at("stand_in").get<std::string>();
    }
    Lab lab(phone, phone.facts, phone.subjects, {}, 1);
    DeviceTuner tuner(lab, aim);
    tuner.time_stand_in();
    phone.cool_down(std::chrono::hours(1)); // the host is still calibrating
    const Seconds head_start = lab.used();
    tuner.survey();
    const Candidate pick = tuner.finish(std::nullopt).value().winner;
    const Candidate best = phone.true_best(aim.limits.max_kl);
    const auto excess = [&](const Candidate& each) {
      return phone.sustained_turn_s(each) / phone.sustained_turn_s(best) - 1;
    };
    // What each of the pick's choices costs alone, to show where the search goes wrong.
    const auto excess_with = [&](auto... fields) {
      Candidate mixed = best;
      ((mixed.settings.*fields = pick.settings.*fields), ...);
      return excess(mixed);
    };
    std::cout << json_line({{"excess", excess(pick)},
                            {"excess_by_choice",
                             {{"file and build", excess({pick.model, pick.build, best.settings})},
                              {"decode threads", excess_with(&Settings::threads, &Settings::cpus)},
                              {"prefill threads", excess_with(&Settings::batch_threads, &Settings::batch_cpus)},
                              {"attention", excess_with(&Settings::flash_attention, &Settings::kv_type)},
                              {"micro-batch", excess_with(&Settings::ubatch)},
                              {"repack", excess_with(&Settings::repack)}}},
                            {"noise", phone.noise},
                            {"device_s", lab.used().count()},
                            {"head_start_s", head_start.count()},
                            {"sweep_s", phone.exhaustive_sweep_s()}});
  }
}
