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
    const Aim aim{.budget = Seconds(request.at("budget_s"))};
    Lab lab(phone, phone.facts, phone.subjects, {}, 1);
    DeviceTuner tuner(lab, aim);
    tuner.survey();
    const Candidate pick = tuner.finish(std::nullopt).value().winner;
    std::cout << json_line({{"excess", phone.sustained_turn_s(pick) / phone.best_sustained_turn_s(aim.max_kl) - 1},
                            {"pick", pick},
                            {"noise", phone.noise},
                            {"device_s", lab.used().count()},
                            {"sweep_s", phone.exhaustive_sweep_s()}});
  }
}
