#include "tune/search/proof.hpp"

#include "device/builds.hpp"
#include "measure/placement.hpp"
#include "measure/validity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace armdyno {
namespace {

constexpr int k_least_blocks = 3;
constexpr int k_usual_blocks = 5;

struct Contrast {
  Share share;
  Candidate from;
  Candidate to;
};

std::string describe_threads(const Settings& settings) {
  const auto on = [](const std::vector<int>& cpus) { return cpus.empty() ? "" : " on " + cpu_mask(cpus); };
  return fmt::format("{} for decode{}, {} for prefill{}", settings.threads, on(settings.cpus), settings.batch_threads,
                     on(settings.batch_cpus));
}

std::vector<Contrast> plan_contrasts(const Lab& lab, const Aim& aim, const Candidate& winner) {
  const DeviceFacts& facts = lab.facts();
  std::vector<Contrast> contrasts;
  const auto on_build = [&](const std::string& build) { return Candidate{winner.model, build, winner.settings}; };
  const auto add = [&](Share share, const Candidate& from, const Candidate& to) {
    if (from != to) {
      contrasts.push_back({std::move(share), from, to});
    }
  };

  const Build& build = find_build(winner.build);
  const std::string without_kleidiai = build.kleidiai ? build.base : build.name;
  add({"instruction set and repack", facts.builds.at(0), without_kleidiai}, on_build(facts.builds[0]),
      on_build(without_kleidiai));
  for (const auto& name : facts.builds) {
    if (find_build(name).kleidiai && find_build(name).base == without_kleidiai && aim.takes_kleidiai()) {
      add({"KleidiAI", without_kleidiai, name}, on_build(without_kleidiai), on_build(name));
    }
  }

  Candidate unplaced = winner;
  unplaced.settings = placed(winner.settings, every_core(facts), every_core(facts), facts);
  add({"threads and cores", describe_threads(unplaced.settings), describe_threads(winner.settings)}, unplaced, winner);

  add({"other settings", "llama.cpp's defaults", "tuned"}, with_default_settings(winner), winner);

  // KleidiAI takes few types, so both files run on the build beneath it.
  const std::string& method = lab.subjects().at(winner.model).file.method;
  for (const auto& [name, subject] : lab.subjects()) {
    const bool is_original = subject.file.method == "original";
    if (is_original || name == k_stock_favourite || subject.file.method == "given") {
      const bool is_ours = !is_original && method != "stock" && method != "original" && method != "given";
      add({fmt::format("{}, against {}", is_ours ? "our file" : "quantization", name), name, winner.model},
          {name, without_kleidiai, winner.settings}, on_build(without_kleidiai));
    }
  }
  return contrasts;
}

// The whole workload, except that what is far slower than the winner is cut short. With little time, so is any decode;
// prefill is not, since its speed depends on the prompt's length.
Probe contrast_probe(const Lab& lab, const Candidate& winner, Seconds each) {
  constexpr double most_turns = 1.5;
  const auto turns_per_s = mean_speed(lab.trial(winner).samples, Part::turn, lab.workload());
  const double turns = std::clamp(turns_per_s ? each.count() * turns_per_s->value() : 0, 0.25, most_turns);
  const auto limit = [&](Part part, double tokens) {
    const auto speed = mean_speed(lab.trial(winner).samples, part, lab.workload());
    return std::max(1.0, speed ? tokens / speed->value() : 0);
  };
  Probe probe = lab.full_probe();
  probe.prefill_limit_s = limit(Part::prefill, most_turns * probe.prompt_tokens);
  probe.decode_limit_s = limit(Part::decode, turns * probe.generate_tokens);
  return probe;
}

std::optional<LogMean> final_ratio(const Lab& lab, const Candidate& a, const Candidate& b, Part part) {
  if (!lab.has_tried(a) || !lab.has_tried(b) || lab.has_failed(a) || lab.has_failed(b)) {
    return std::nullopt;
  }
  return paired_speed_ratio(in_phase(lab.trial(a).samples, Phase::final), in_phase(lab.trial(b).samples, Phase::final),
                            part, lab.workload());
}

void measure_afresh(Lab& lab, const Aim& aim, const Finalists& finalists, const std::vector<Contrast>& contrasts,
                    Seconds deadline) {
  // Loading takes about as long again.
  const size_t samples = k_least_blocks * (contrasts.size() + finalists.rivals.size() + 1);
  const Probe shortened = contrast_probe(lab, finalists.winner, (deadline - lab.used()) / (2 * samples));
  const auto probe = [&](const Candidate& each) { return each == finalists.winner ? lab.full_probe() : shortened; };
  Seconds last_block{0};
  for (int block = 0; block < (aim.quick ? k_usual_blocks + 2 : 4 * k_usual_blocks); ++block) {
    const bool has_time = lab.used() + last_block < deadline;
    if (!has_time && block >= k_least_blocks) {
      break;
    }
    // Out of time, the winner's own figures are all that must be had.
    std::set<Candidate> running{finalists.winner};
    if (lab.used() < deadline) {
      running.insert(finalists.rivals.begin(), finalists.rivals.end());
      for (const auto& [share, from, to] : contrasts) {
        const auto is_open = [&](Part part) {
          return !is_settled(final_ratio(lab, to, from, part).value_or(LogMean()));
        };
        if (block < k_usual_blocks || is_open(Part::prefill) || is_open(Part::decode)) {
          running.insert({from, to});
        }
      }
    }
    const Seconds start = lab.used();
    lab.run_block({running.begin(), running.end()}, probe, Phase::final);
    last_block = lab.used() - start;
  }
}

} // namespace

Proof prove(Lab& lab, const Aim& aim, const Finalists& finalists, Seconds deadline) {
  const auto contrasts = plan_contrasts(lab, aim, finalists.winner);
  lab.cool_down((deadline - lab.used()) / 3);
  measure_afresh(lab, aim, finalists, contrasts, deadline);

  Proof proof;
  for (auto [share, from, to] : contrasts) {
    const auto prefill = final_ratio(lab, to, from, Part::prefill);
    const auto decode = final_ratio(lab, to, from, Part::decode);
    // Fewer blocks would call even a large difference a tie.
    if (prefill && decode && prefill->freedom >= k_least_blocks - 1) {
      share.prefill = judge(*prefill);
      share.decode = judge(*decode);
      if (const std::string kernel = kleidiai_kernel(lab.trial(to).load_log); share.to == to.build && !kernel.empty()) {
        share.to += ", with " + kernel + " kernels";
      }
      proof.shares.push_back(share);
    }
  }
  std::ranges::copy_if(finalists.rivals, std::back_inserter(proof.tied), [&](const Candidate& rival) {
    const auto ratio = final_ratio(lab, finalists.winner, rival, aim.part());
    return ratio && judge(*ratio).verdict == Verdict::tie;
  });
  return proof;
}

} // namespace armdyno
