#include "quality/quality.hpp"

#include "cache/cache.hpp"
#include "cache/file_hash.hpp"
#include "quality/held_out_text.hpp"
#include "quality/reference.hpp"
#include "util/error.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace armdyno {

namespace {

constexpr size_t k_compared_answers = 3;
constexpr size_t k_passages_per_glimpse = 4;
// For a verdict before the end.
constexpr size_t k_least_positions = 400;
constexpr double k_sure_errors = 4;
constexpr double k_far_inside = 0.4;

struct Excerpt {
  const ReferencePassage* passage;
  size_t positions;

  size_t tokens() const { return passage->query.first_scored + positions; }
};

bool is_within(Depth depth, const ReferencePassage& passage) {
  return depth == Depth::deep || std::ssize(passage.query.tokens) <= k_shallow_tokens;
}

// The first share of every kind of text.
std::vector<Excerpt> excerpts_to_score(const Reference& reference, const ScoreOptions& options) {
  std::map<std::string, double> wanted;
  for (const auto& passage : reference.passages) {
    const double share =
        passage.text == "long" && options.depth == Depth::deep ? 1 : std::clamp(options.share, 1e-6, 1.0);
    wanted[passage.text] += share * static_cast<double>(passage.positions());
  }
  std::vector<Excerpt> excerpts;
  for (const auto& passage : reference.passages) {
    if (double& left = wanted[passage.text]; left > 0 && is_within(options.depth, passage)) {
      excerpts.push_back({&passage, std::min(passage.positions(), static_cast<size_t>(std::ceil(left)))});
      left -= static_cast<double>(excerpts.back().positions);
    }
  }
  return excerpts;
}

// Moves a glimpse of every kind of text to the front, and returns its length. The rest goes backwards, so that the
// user's requests, which come last, stay together and share their start.
size_t put_glimpse_first(std::vector<Excerpt>& excerpts) {
  std::map<std::string, size_t> seen;
  std::vector<Excerpt> glimpse;
  std::vector<Excerpt> rest;
  for (const Excerpt& excerpt : excerpts) {
    (seen[excerpt.passage->text]++ % k_passages_per_glimpse == 0 ? glimpse : rest).push_back(excerpt);
  }
  std::ranges::reverse_copy(rest, std::ranges::copy(glimpse, excerpts.begin()).out);
  return glimpse.size();
}

ScoreAnswer ask(const Scorer& scorer, const Excerpt& excerpt) {
  ScoreQuery query = excerpt.passage->query;
  query.tokens.resize(excerpt.tokens());
  query.probes.resize(excerpt.positions * k_probes_per_position);
  ScoreAnswer answer = scorer(query);
  if (answer.log_probs.size() != query.probes.size() || answer.best.size() != excerpt.positions) {
    throw SystemError("the engine scored another number of tokens than it was given",
                      "Run `armdyno clean`, then try again.");
  }
  if (!std::ranges::all_of(answer.log_probs, [](float value) { return std::isfinite(value); })) {
    throw NotFinite();
  }
  return answer;
}

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// Neighbouring tokens err together, so this is the method of batch means, with about sqrt(n) batches.
double standard_error(std::span<const double> values) {
  const auto size = static_cast<size_t>(std::sqrt(values.size()));
  const size_t batches = values.size() / size;
  const double overall = mean(values);
  if (batches < 2) {
    return overall;
  }
  double squares = 0;
  for (size_t batch = 0; batch < batches; ++batch) {
    squares += std::pow(mean(values.subspan(batch * size, size)) - overall, 2);
  }
  return std::sqrt(squares / static_cast<double>(batches * (batches - 1)));
}

class Tally {
public:
  void add(const Excerpt& excerpt, const ScoreAnswer& answer) {
    const ReferencePassage& passage = *excerpt.passage;
    for (size_t position = 0; position < excerpt.positions; ++position) {
      const double kl = passage.kl(answer, position);
      m_kl_by_text[passage.text].push_back(kl);
      if (std::ranges::binary_search(passage.may_stop, static_cast<int>(position))) {
        m_kl_by_text["stop"].push_back(kl);
      }
      m_all_kl.push_back(kl);
      m_agreed += answer.best[position] == passage.likeliest(position) ? 1 : 0;
      m_surprise -= answer.log_probs[position * k_probes_per_position];
      m_original_surprise -= passage.log_probs[position * k_probes_per_position];
    }
  }

  bool is_clearly_over(double max_kl) const {
    return std::ranges::any_of(m_kl_by_text, [&](const auto& entry) {
      const auto& [text, values] = entry;
      return is_budgeted_text(text) && values.size() >= k_least_positions &&
             mean(values) - k_sure_errors * standard_error(values) > max_kl;
    });
  }

  bool is_far_inside(double max_kl) const {
    return std::ranges::all_of(m_kl_by_text, [&](const auto& entry) {
      const auto& [text, values] = entry;
      // Other text is allowed more than the budget, and has too few positions for its error to tell much.
      const double doubt = is_budgeted_text(text) ? k_sure_errors * standard_error(values) : 0;
      return mean(values) + doubt < k_far_inside * max_kl;
    });
  }

  Quality finish() {
    Quality quality;
    for (const auto& [text, values] : m_kl_by_text) {
      const double kl = quality.kl_by_text[text] = mean(values);
      const double error = quality.kl_error_by_text[text] = standard_error(values);
      if (is_budgeted_text(text) && kl >= quality.kl) {
        quality.kl = kl;
        quality.kl_error = error;
      }
    }
    std::ranges::sort(m_all_kl);
    quality.tokens = static_cast<int>(m_all_kl.size());
    quality.kl_p99 = m_all_kl.at(m_all_kl.size() * 99 / 100);
    quality.top_token_agreement = m_agreed / quality.tokens;
    quality.perplexity = std::exp(m_surprise / quality.tokens);
    quality.original_perplexity = std::exp(m_original_surprise / quality.tokens);
    return quality;
  }

private:
  std::map<std::string, std::vector<double>> m_kl_by_text;
  std::vector<double> m_all_kl;
  double m_agreed = 0;
  double m_surprise = 0;
  double m_original_surprise = 0;
};

std::vector<std::string> greedy_answers(const std::filesystem::path& gguf, const std::string& key,
                                        held_out::Texts prompts) {
  return cached_json({"answers", assets::k_quality_sources, key}, [&] {
    const auto model = load_model(gguf);
    const ChatTemplate chat(*model);
    std::vector<Tokens> starts;
    for (const std::string_view prompt : prompts) {
      starts.push_back(chat.tokens(user_request(prompt)));
    }
    Json answers = Json::array();
    for (const auto& passage :
         sample_passages(*model, starts, {.temperature = 0, .max_new_tokens = 64, .label = "Writing sample answers"})) {
      const std::string text = token_text(*model, std::span(passage.tokens).subspan(passage.first_generated));
      answers.push_back(std::string(trim(text)) + (passage.stopped ? "" : " …"));
    }
    return answers;
  });
}

} // namespace

ScoreOptions device_share(double share, ggml_type kv_type, std::string name) {
  return {share, share < 1 && kv_type == GGML_TYPE_F16 ? Depth::shallow : Depth::deep, std::move(name)};
}

double kl_on_device(const Quality& whole, const Quality& here, const Quality& there) {
  double kl = std::max(0.0, whole.kl + there.kl - here.kl);
  if (there.kl_by_text.contains("long")) { // another text, worse to begin with, would hide what is lost at depth
    kl = std::max(kl, whole.kl_by_text.at("long") + there.kl_by_text.at("long") - here.kl_by_text.at("long"));
  }
  return kl;
}

int scoring_context(const Reference& reference, Depth depth) {
  size_t longest = k_shallow_tokens;
  for (const ReferencePassage& passage : reference.passages) {
    longest = std::max(longest, is_within(depth, passage) ? passage.query.tokens.size() : 0);
  }
  return static_cast<int>(GGML_PAD(longest, 256));
}

Quality score_with(const Reference& reference, const Scorer& scorer, const ScoreOptions& options) {
  auto excerpts = excerpts_to_score(reference, options);
  const double max_kl = options.until_clear_of;
  const size_t glimpse = max_kl > 0 ? put_glimpse_first(excerpts) : 0;
  std::vector<double> costs; // an engine computes once what a passage shares with the last
  std::span<const llama_token> last;
  for (const Excerpt& excerpt : excerpts) {
    const auto tokens = std::span(excerpt.passage->query.tokens).first(excerpt.tokens());
    costs.push_back(static_cast<double>(tokens.size() - common_prefix(tokens, std::exchange(last, tokens))));
  }
  Progress progress("Scoring " + (options.name.empty() ? "quality" : options.name),
                    std::accumulate(costs.begin(), costs.end(), 0.0));
  Tally tally;
  for (size_t index = 0; index < excerpts.size(); ++index) {
    check_interrupt();
    tally.add(excerpts[index], ask(scorer, excerpts[index]));
    progress.advance(costs[index]);
    if (max_kl > 0 && (tally.is_clearly_over(max_kl) || (index + 1 >= glimpse && tally.is_far_inside(max_kl)))) {
      break;
    }
  }
  return tally.finish();
}

Quality original_quality(const Reference& reference) {
  Tally tally;
  for (const ReferencePassage& passage : reference.passages) {
    ScoreAnswer answer{.log_probs = passage.log_probs};
    for (size_t position = 0; position < passage.positions(); ++position) {
      answer.best.push_back(passage.likeliest(position));
    }
    tally.add({&passage, passage.positions()}, answer);
  }
  return tally.finish();
}

Quality score_file(const Reference& reference, const std::filesystem::path& gguf, ScoreOptions options,
                   ggml_type kv_type) {
  if (options.name.empty()) {
    options.name = gguf.filename();
  }
  const Json inputs{reference.key, file_sha256(gguf), options.share, options.depth, options.until_clear_of, kv_type};
  return cached_json({"score", assets::k_quality_sources, inputs}, [&]() -> Json {
    const auto model = load_model(gguf);
    const auto context =
        make_context(*model, scoring_context_params(scoring_context(reference, options.depth), kv_type));
    Predictor predictor(context.get());
    return score_with(
        reference,
        [&](const ScoreQuery& query) {
          share_cores(*context);
          return predictor.score(query);
        },
        options);
  });
}

std::vector<Answer> compare_answers(const SourceModel& model, const std::filesystem::path& gguf) {
  const auto prompts = held_out::chat_prompts().first(k_compared_answers);
  const auto original = greedy_answers(model.gguf, model.key, prompts);
  const auto quantized = gguf == model.gguf ? original : greedy_answers(gguf, file_sha256(gguf), prompts);
  std::vector<Answer> answers;
  answers.reserve(prompts.size());
  for (size_t index = 0; index < prompts.size(); ++index) {
    answers.push_back({std::string(prompts[index]), original.at(index), quantized.at(index)});
  }
  return answers;
}

} // namespace armdyno
